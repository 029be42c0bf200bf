# @package _global_
# GENERATED medical claims, shaped like Genentech's: will a patient be screened in 2014?
# At any size: python -m competitions.claims FOLDER --rows N, and then run with
# competition.loader=null data_dir=FOLDER
defaults:
  - override /cv: stratified

competition:
  name: claims
  task: binary
  target: is_screener
  id: patient_id
  metric: auc
  cutoff: DATE '2014-01-01' # later claims hold the screening itself
  loader: competitions.claims.generate

tables:
  codes: {static: true}
  drugs: {static: true}
  claims: {known: date}
  diagnoses:
    parent: {table: claims, by: claim_id} # which brings the patient and the date
    steps:
      - {step: lookup, args: {source: codes, by: code}}
  prescriptions:
    known: date
    steps:
      - {step: lookup, args: {source: drugs, by: drug}}

features:
  activity:
    - step: aggregate
      args: {source: claims, by: patient_id, statistics: {"*": [count, time_since], charge: [sum, max]}, windows: [all, 1y]}
    - {step: aggregate, args: {source: diagnoses, by: patient_id, statistics: {code: distinct}}}
    - {step: aggregate, args: {source: prescriptions, by: patient_id, statistics: {"*": count}}}
  bags:
    - {step: pivot, args: {source: diagnoses, by: patient_id, column: codes_chapter}, scope: all}
    - {step: pivot, args: {source: diagnoses, by: patient_id, column: code, max_columns: 200}, scope: all}
    - {step: pivot, args: {source: prescriptions, by: patient_id, column: drugs_drug_class}, scope: all}
  code_risks:
    - {step: target_encode_children, args: {source: diagnoses, by: patient_id, columns: code}}
    - {step: target_encode_children, args: {source: prescriptions, by: patient_id, columns: drug}}

gbt:
  max_depth: 4
  min_child_weight: 20
  subsample: 0.8
  colsample_bylevel: 0.5
