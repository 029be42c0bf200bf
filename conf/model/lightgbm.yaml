# LightGBM, if it is installed. model.lightgbm.params.early_stopping_rounds=0 trains all rounds.
lightgbm:
  estimator: # The patience goes with these classes, as a model like this one may name another.
    classifier: {name: lightgbm.LGBMClassifier, params: {early_stopping_rounds: 50}}
    regressor: {name: lightgbm.LGBMRegressor, params: {early_stopping_rounds: 50}}
  inputs: native
  params:
    n_estimators: 2000 # at most
    learning_rate: 0.05
    num_leaves: 31
    colsample_bytree: 0.7
    deterministic: true
    force_col_wise: true # or else it picks a way by timing both
    verbose: -1
