# CatBoost, if it is installed, for a fixed number of rounds.
catboost:
  estimator: {classifier: catboost.CatBoostClassifier, regressor: catboost.CatBoostRegressor}
  inputs: native
  params:
    iterations: 600
    learning_rate: 0.06
    depth: 6
    verbose: 0
    allow_writing_files: false
