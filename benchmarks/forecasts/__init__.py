"""`competition=auto` on tasks whose test lies after train, beside an expert's script for each."""
