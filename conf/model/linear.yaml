# Logistic or ridge regression.
linear:
  estimator:
    classifier:
      name: sklearn.linear_model.LogisticRegression
      params: {C: 0.3, max_iter: 1000}
    regressor:
      name: sklearn.linear_model.Ridge
      params: {alpha: 10}
  inputs: softened
  bounded: true
