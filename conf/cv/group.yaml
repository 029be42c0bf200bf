# Shuffled folds that keep together the rows of each `cv.group` or `competition.query`.
scheme: group
n_folds: 5
