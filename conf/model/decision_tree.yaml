# One tree for each fold. It takes nothing from `gbt`.
decision_tree:
  learner: decision_tree
  params:
    criterion: null # gini, or squared_error for numbers; also entropy and misclassification
    max_depth: 8
    max_leaf_nodes: null
    min_samples_split: 2
    min_samples_leaf: 0.02 # a share of the rows: a leaf needs many to estimate probabilities
    min_impurity_decrease: 0
