"""`competition=auto`: from a folder of files to an ordinary competition config."""
