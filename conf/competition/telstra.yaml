# @package _global_
# Telstra Network Disruptions: a fault's severity, from four tables of its events and logs.
# The order of those tables' rows betrays time. Nothing here reads it.
defaults:
  - override /cv: stratified

competition:
  name: telstra
  task: multiclass
  target: fault_severity
  id: id
  metric: logloss
  columns: {location_number: "split_part(location, ' ', 2)::INT"}
  drop: [location]
  kaggle: telstra-recruiting-network

tables:
  event: {file: event_type.csv, columns: {number: "split_part(event_type, ' ', 2)::INT"}}
  log: {file: log_feature.csv, columns: {number: "split_part(log_feature, ' ', 2)::INT"}}
  resource: {file: resource_type.csv}
  severity: {file: severity_type.csv, columns: {number: "split_part(severity_type, ' ', 2)::INT"}}

features:
  summaries:
    - {step: lookup, args: {source: severity, by: id, columns: number}}
    - {step: aggregate, args: {source: event, by: id, statistics: {"*": count, number: [min, max, mean]}}}
    - {step: aggregate, args: {source: resource, by: id, statistics: {"*": count}}}
    - step: aggregate
      args: {source: log, by: id, statistics: {"*": count, number: [min, max, mean, std], volume: [sum, min, max, mean]}}
  pivots:
    - {step: pivot, args: {source: event, by: id, column: event_type, min_support: 30}}
    - {step: pivot, args: {source: resource, by: id, column: resource_type, min_support: 30}}
    - {step: pivot, args: {source: log, by: id, column: log_feature, values: volume, statistic: sum, min_support: 30}}
  location:
    - {step: count, args: {columns: location}}
    - {step: target_encode, args: {columns: location}}
    - step: group_statistics
      needs: summaries
      args: {by: location, columns: [log_volume_sum, log_number_mean, event_number_mean, log_count], statistics: [mean, difference]}
  location_logs: # what is usual at this location, over train and test
    step: group_statistics
    needs: pivots
    args: {by: location, columns: null, statistics: mean}
  log_codes:
    step: target_encode_children
    args: {source: log, by: id, columns: log_feature, statistics: [mean, max]}

gbt:
  eta: 0.02
  max_depth: 8
  subsample: 0.85
  colsample_bylevel: 0.25
