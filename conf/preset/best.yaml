# Every family of model, with several seeds where a model is random.
name: best
models:
  gbt: {}
  gbt_shallow: {like: gbt_shallow}
  gbt_random:
    params: {max_depth: 8, subsample: 0.7, colsample_bynode: 0.3, lambda: 10}
    seeds: 3
  linear: {like: linear, most_rows: 500000, most_columns: 2000}
  neural_net: {like: neural_net, seeds: 3, most_rows: 500000, most_columns: 2000}
  extra_trees: {like: extra_trees, most_rows: 50000, most_columns: 1000}
  neighbours: {like: neighbours, most_rows: 50000, most_columns: 200}
