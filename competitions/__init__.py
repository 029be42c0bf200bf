"""What is particular to one competition. The pipeline reaches it only through config."""
