# Shuffled folds that keep the share of each class.
scheme: stratified
n_folds: 5
