# The members that add most for their cost, in order, as far as the work goes. Work is in seconds
# of one fast core. benchmarks/portfolio.py chose them, and wrote the list.
name: standard
work: 12
search: 3
models:
  gbt: {}
  linear: {like: linear, most_rows: 100000, most_columns: 1000}
  neural_net: {like: neural_net, most_rows: 100000, most_columns: 1000}
