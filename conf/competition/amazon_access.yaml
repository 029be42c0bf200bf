# @package _global_
# Amazon Employee Access Challenge: is a request granted? Every column is an integer-coded category.
competition:
  name: amazon_access
  task: binary
  target: ACTION
  id: id
  metric: auc
  drop: [ROLE_CODE] # another name for ROLE_TITLE
  files: {sample: null}
  kaggle: amazon-employee-access-challenge

features:
  counts:
    step: count
    args:
      columns: &roles [RESOURCE, MGR_ID, ROLE_ROLLUP_1, ROLE_ROLLUP_2, ROLE_DEPTNAME, ROLE_TITLE, ROLE_FAMILY_DESC, ROLE_FAMILY]
      crosses: 2
  target_means:
    step: target_encode
    args: {columns: *roles, crosses: 2, smoothing: 2}

gbt:
  eta: 0.02
  max_depth: 8
  subsample: 0.8
  colsample_bylevel: 0.25
