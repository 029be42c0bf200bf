"""Growing trees from gradients. The modules at this level serve every back end."""
