# CatBoost, if it is installed. model.catboost.params.early_stopping_rounds=0 trains all rounds.
catboost:
  estimator: # The patience goes with these classes, as a model like this one may name another.
    classifier: {name: catboost.CatBoostClassifier, params: {early_stopping_rounds: 50}}
    regressor: {name: catboost.CatBoostRegressor, params: {early_stopping_rounds: 50}}
  inputs: native
  params:
    iterations: 2000 # at most
    learning_rate: 0.06
    depth: 6
    verbose: 0
    allow_writing_files: false
