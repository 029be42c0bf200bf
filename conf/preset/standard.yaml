# The members that add most for their cost, in order, as far as the work goes. Work is in seconds
# of one fast core. benchmarks/portfolio.py chose them, and wrote the list.
name: standard
work: 10
search: 3
models:
  gbt: {cost: 0.82}
  kernel_searched: {like: kernel, params: {steps: 60, learning_rate: 0.25, rotation: 0, region_rows: 2500, refit: true}, cost: 0.71}
  small_net: {like: neural_net, params: {layers: [48, 48, 48], effort: 0.5, learning_rate: 0.015}, cost: 1.1}
  sloped: {params: {grow_policy: symmetric, max_depth: 4, linear_tree: true, colsample_bylevel: 0.8, cat_smooth: 10, min_category_count: 2, refit: true}, without: [discovered], cost: 3.0}
  kernel: {like: kernel, params: {refit: true}, without: [discovered], cost: 0.69}
  symmetric_random: {params: {grow_policy: symmetric, max_depth: 6, colsample_bylevel: 1, multi_strategy: multi_output_tree, min_child_samples: 5, min_child_weight: 0.001, path_smooth: 10, extra_trees: true, linear_scores: true, cat_smooth: 10, min_category_count: 2, refit: true}, without: [discovered], cost: 2.7}
  large_net: {like: neural_net, params: {layers: [128, 128, 128], effort: 3}, without: [discovered], cost: 0.44}
  sloped_deep: {params: {max_depth: 6, linear_tree: true, colsample_bylevel: 0.7, cat_smooth: 10, min_category_count: 2, refit: true}, cost: 1.6}
