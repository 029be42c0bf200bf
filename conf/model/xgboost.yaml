# XGBoost, if it is installed, for a fixed number of rounds.
xgboost:
  estimator: {classifier: xgboost.XGBClassifier, regressor: xgboost.XGBRegressor}
  inputs: native
  params:
    n_estimators: 400
    learning_rate: 0.05
    max_depth: 6
    subsample: 0.8
    colsample_bynode: 0.5
    enable_categorical: true
