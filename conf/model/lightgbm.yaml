# LightGBM, if it is installed, for a fixed number of rounds.
lightgbm:
  estimator: {classifier: lightgbm.LGBMClassifier, regressor: lightgbm.LGBMRegressor}
  inputs: native
  params:
    n_estimators: 400
    learning_rate: 0.05
    num_leaves: 31
    colsample_bytree: 0.7
    deterministic: true
    force_col_wise: true # or else it picks a way by timing both
    verbose: -1
