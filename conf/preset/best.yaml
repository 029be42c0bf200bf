# The portfolio of `standard` with more seeds and a longer net, and two more members.
defaults: [standard, _self_]
name: best
work: 100
search: 20
models:
  small_net: {seeds: 2}
  sloped: {seeds: 3}
  symmetric_random: {seeds: 2}
  large_net: {params: {effort: 6}}
  sloped_deep: {seeds: 2}
  gbt_random: {params: {max_depth: 10, extra_trees: true, path_smooth: 10, colsample_bylevel: 0.6, refit: true}, cost: 2}
  linear: {like: linear, most_columns: 2000}
