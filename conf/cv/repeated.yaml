# Stratified folds, drawn five times: a steadier score for a small table.
scheme: stratified
n_folds: 5
repeats: 5
