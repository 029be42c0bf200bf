# @package _global_
# LETOR 4.0, MQ2008: rank each query's documents. Each of the five standard parts is a fold.
defaults:
  - override /cv: column

competition:
  name: mq2008
  task: ranking
  target: label
  id: id
  query: qid
  metric: ndcg@10-
  files: {train: [S1.txt, S2.txt, S3.txt, S4.txt, S5.txt], test: null}

cv: {column: file}

features:
  within_query:
    step: group_statistics
    args: {by: qid, statistics: difference}

gbt:
  objective: rank:pairwise
  eta: 0.03
  max_depth: 4
  min_child_weight: 5
  subsample: 0.8
  colsample_bylevel: 0.3
