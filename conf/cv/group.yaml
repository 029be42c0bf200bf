# Shuffled folds that keep together the rows of each `competition.query`.
scheme: group
n_folds: 5
