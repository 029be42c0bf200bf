# The members of `standard`, and then those that add most to them for their cost.
# benchmarks/portfolio.py chose them, and wrote the list.
defaults: [standard, _self_]
name: best
work: 130
search: 20
models:
  gbt: {cost: 1.1}
  long_net: {like: neural_net, params: {layers: [128, 128, 128], effort: 10}, cost: 0.43}
  long_kernel: {like: kernel, params: {steps: 240, batch_size: 512, learning_rate: 0.12, region_rows: 8000, refit: true}, without: [discovered], cost: 0.64}
  symmetric: {params: {grow_policy: symmetric, max_depth: 6, multi_strategy: multi_output_tree, min_child_samples: 5, min_child_weight: 0.001, path_smooth: 10, colsample_bylevel: 0.6, max_bin: 128, cat_smooth: 10, min_category_count: 2, refit: true}, cost: 1.5}
  plain_net: {like: neural_net, params: {layers: [96, 96, 96], embedding: 0, dropout: 0.03, effort: 6}, without: [discovered], cost: 0.41}
  scaled_kernel: {like: kernel, inputs: scaled, params: {steps: 200, rotation: 0, region_rows: 8000, refit: true}, without: [discovered], cost: 0.85}
