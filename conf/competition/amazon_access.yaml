# @package _global_
# Amazon Employee Access Challenge: is a request granted? Every column is an integer-coded category.
defaults:
  - override /cv: stratified

competition:
  name: amazon_access
  task: binary
  target: ACTION
  id: id
  metric: auc
  drop: [ROLE_CODE] # another name for ROLE_TITLE
  files: {sample: null}
  kaggle: amazon-employee-access-challenge

cv: {inner_folds: 8}

features:
  counts:
    step: count
    args:
      columns: &roles [RESOURCE, MGR_ID, ROLE_ROLLUP_1, ROLE_ROLLUP_2, ROLE_DEPTNAME, ROLE_TITLE, ROLE_FAMILY_DESC, ROLE_FAMILY]
      crosses: 2
  target_means:
    step: target_encode
    args: {columns: *roles, crosses: 3, smoothing: 1}
  sparse_logit:
    step: competitions.amazon_access.sparse_logit
    args: {columns: *roles}

gbt:
  eta: 0.015
  early_stopping_rounds: 100
  max_depth: 7
  lambda: 10
  subsample: 0.8
  colsample_bynode: 0.08

presets:
  standard:
    models: # The features are encodings already, which need no embeddings.
      linear: {like: linear}
      neural_net:
        like: neural_net
        params:
          {layers: [256, 128], activation: relu, embedding: 0, dropout: 0.2, input_dropout: 0.05, epochs: 15,
           batch_size: 256, optimizer: adam, learning_rate: 0.004, weight_decay: 0.05}
