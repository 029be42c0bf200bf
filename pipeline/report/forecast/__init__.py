"""The part of the report for folds that follow time."""
