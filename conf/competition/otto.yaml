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
  eta: 0.04
  num_round: 900
  max_depth: 12
  min_child_weight: 2
  gamma: 0.3
  subsample: 0.9
  colsample_bylevel: 0.2
  max_bin: 64
