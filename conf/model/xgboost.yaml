# XGBoost, if it is installed. model.xgboost.params.early_stopping_rounds=0 trains all rounds.
xgboost:
  estimator: # The patience goes with these classes, as a model like this one may name another.
    classifier: {name: xgboost.XGBClassifier, params: {early_stopping_rounds: 50}}
    regressor: {name: xgboost.XGBRegressor, params: {early_stopping_rounds: 50}}
  inputs: native
  params:
    n_estimators: 2000 # at most
    learning_rate: 0.05
    max_depth: 6
    subsample: 0.8
    colsample_bynode: 0.5
    enable_categorical: true
