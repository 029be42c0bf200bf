# @package _global_
# Otto Group Product Classification Challenge: nine product classes from 93 event counts.
competition:
  name: otto
  task: multiclass
  target: target
  id: id
  metric: logloss
  files:
    sample: sampleSubmission.csv
  kaggle: otto-group-product-classification-challenge
  synthetic: competitions.otto.generate

features:
  row_statistics:
    step: features.row_statistics
    args:
      statistics: [sum, max, nonzero]

gbt:
  eta: 0.05
  num_round: 1200
  max_depth: 20
  min_child_weight: 4
  lambda: 10
  gamma: 0.05
  colsample_bynode: 0.12
  max_bin: 24
