# Boosted trees, and two models that err differently, where the table is small enough for them.
name: standard
models:
  gbt: {}
  linear: {like: linear, most_rows: 100000, most_columns: 1000}
  neural_net: {like: neural_net, most_rows: 100000, most_columns: 1000}
