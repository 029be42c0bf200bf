# What benchmarks/portfolio.py chooses from. A boosted model's parameters lie over those of `gbt`.
standard:
  symmetric: &symmetric {params: {grow_policy: symmetric, max_depth: 6, multi_strategy: multi_output_tree, min_child_samples: 5, min_child_weight: 0.001, path_smooth: 10, colsample_bylevel: 0.6, max_bin: 128, cat_smooth: 10, min_category_count: 2, refit: true}}
  symmetric_small: {params: {grow_policy: symmetric, max_depth: 3, path_smooth: 10, colsample_bylevel: 0.5, cat_smooth: 10, min_category_count: 2, refit: true}, without: [discovered]}
  symmetric_random: {params: {grow_policy: symmetric, max_depth: 6, colsample_bylevel: 1, multi_strategy: multi_output_tree, min_child_samples: 5, min_child_weight: 0.001, path_smooth: 10, extra_trees: true, linear_scores: true, cat_smooth: 10, min_category_count: 2, refit: true}, without: [discovered]}
  sloped: {params: {grow_policy: symmetric, max_depth: 4, linear_tree: true, colsample_bylevel: 0.8, cat_smooth: 10, min_category_count: 2, refit: true}, without: [discovered]}
  sloped_searched: &sloped_searched {params: {grow_policy: symmetric, max_depth: 4, linear_tree: true, extra_trees: true, colsample_bylevel: 1, cat_smooth: 10, min_category_count: 2, refit: true}}
  sloped_deep: {params: {max_depth: 6, linear_tree: true, colsample_bylevel: 0.7, cat_smooth: 10, min_category_count: 2, refit: true}}
  crossed: &crossed {params: {grow_policy: symmetric, max_depth: 5, path_smooth: 10, target_statistics: true, target_crosses: 10, max_cat_to_onehot: 65536, colsample_bylevel: 0.5, cat_smooth: 10, min_category_count: 1, refit: true}, without: [discovered]}
  gbt_random: &gbt_random {params: {max_depth: 10, extra_trees: true, path_smooth: 10, colsample_bylevel: 0.6, arithmetic_columns: 24, multi_strategy: multi_output_tree, min_child_samples: 5, min_child_weight: 0.001, cat_smooth: 10, min_category_count: 2, refit: true}, without: [discovered]}
  gbt_deep: &gbt_deep {params: {max_depth: 10, path_smooth: 20, colsample_bylevel: 1, colsample_bynode: 0.3, max_cat_to_onehot: 16, max_bin: 64, cat_smooth: 10, min_category_count: 2, refit: true}, without: [discovered]}
  kernel: {like: kernel, params: {refit: true}, without: [discovered]}
  kernel_searched: {like: kernel, params: {steps: 60, learning_rate: 0.25, rotation: 0, region_rows: 2500, refit: true}}
  linear: &linear {like: linear, most_columns: 1000}
  additive: {like: additive, params: {min_category_count: 2}, without: [discovered]}
  extra_trees: &extra_trees {like: extra_trees, params: {min_samples_leaf: 2}, most_columns: 1000, without: [discovered]}
  small_net: {like: neural_net, params: {layers: [48, 48, 48], effort: 0.5, learning_rate: 0.015}}
  neural_net: {like: neural_net, without: [discovered]}
  large_net: {like: neural_net, params: {layers: [128, 128, 128], effort: 3}, without: [discovered]}
best:
  crossed: *crossed
  extra_trees: *extra_trees
  gbt_deep: *gbt_deep
  gbt_random: *gbt_random
  linear: *linear
  sloped_searched: *sloped_searched
  symmetric: *symmetric
  long_net: {like: neural_net, params: {layers: [128, 128, 128], effort: 10}}
  wide_net: {like: neural_net, params: {layers: [256, 256], activation: relu, embedding: 8, dropout: 0.25, learning_rate: 0.005, effort: 2}, without: [discovered]}
  plain_net: {like: neural_net, params: {layers: [96, 96, 96], embedding: 0, dropout: 0.03, effort: 6}, without: [discovered]}
  long_kernel: {like: kernel, params: {steps: 240, batch_size: 512, learning_rate: 0.12, region_rows: 8000, refit: true}, without: [discovered]}
  scaled_kernel: {like: kernel, inputs: scaled, params: {steps: 200, rotation: 0, region_rows: 8000, refit: true}, without: [discovered]}
