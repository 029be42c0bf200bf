# Shuffled folds that keep each `cv.group` whole, and the share of each class as far as they can.
scheme: stratified_group
n_folds: 5
