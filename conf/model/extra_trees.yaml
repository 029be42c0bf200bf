# Extremely randomised trees.
extra_trees:
  estimator:
    classifier: sklearn.ensemble.ExtraTreesClassifier
    regressor: sklearn.ensemble.ExtraTreesRegressor
  inputs: codes
  bounded: true
  params:
    n_estimators: 100
    max_features: 0.3
    min_samples_leaf: 3
    max_leaf_nodes: 2000 # which bounds the size of the stored models
