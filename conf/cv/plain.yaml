# Shuffled folds.
scheme: plain
n_folds: 5
