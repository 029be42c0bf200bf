# The nearest training rows vote.
neighbours:
  estimator:
    classifier: sklearn.neighbors.KNeighborsClassifier
    regressor: sklearn.neighbors.KNeighborsRegressor
  inputs: softened
  bounded: true
  params:
    n_neighbors: 25
    weights: distance
    algorithm: brute
