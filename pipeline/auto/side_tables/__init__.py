"""Auto's choice of side tables, and the features that it draws from them."""
