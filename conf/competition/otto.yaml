# @package _global_
# Otto Group Product Classification Challenge: nine product classes from 93 event counts.
defaults:
  - override /cv: stratified

competition:
  name: otto
  task: multiclass
  target: target
  id: id
  metric: logloss
  files:
    sample: sampleSubmission.csv
  kaggle: otto-group-product-classification-challenge
  synthetic: competitions.otto.generate

features:
  row_statistics:
    step: row_statistics
    args:
      statistics: [sum, max, nonzero]
  tfidf:
    step: tfidf
  distances: # to each class's nearest rows
    - step: class_distances
      args: {space: sqrt, metric: cosine, hubness: 0.8, neighbours: &sizes [1, 2, 4, 16]}
    - {step: class_distances, args: {space: log, hubness: 0.7, neighbours: *sizes}}
  margins:
    step: competitions.otto_margins.margins
    needs: distances
    args: {prefixes: [sqrt_cosine, log], neighbours: *sizes}
  other_distances: # in other spaces, and with no handicap for hubs
    - {step: class_distances, args: {space: tfidf, hubness: 0.8, neighbours: *sizes}}
    - {step: class_distances, args: {space: standard, metric: cosine, hubness: 0.8, neighbours: *sizes}}
    - {step: class_distances, args: {space: log, prefix: plain, neighbours: *sizes}}
    - {step: class_distances, args: {space: sqrt, metric: cosine, prefix: plain_cosine, neighbours: *sizes}}
  other_margins:
    step: competitions.otto_margins.margins
    needs: other_distances
    args: {prefixes: [tfidf, standard_cosine, plain, plain_cosine], neighbours: *sizes}
  votes: # the classes' shares among the nearest rows of all
    step: class_distances
    args: {space: log, metric: cosine, hubness: 0.8, neighbours: [3, 12, 48], shares: true}

gbt:
  eta: ${oc.select:presets.${preset.name}.gbt.eta,0.05}
  num_round: ${oc.select:presets.${preset.name}.gbt.num_round,1200}
  max_depth: ${oc.select:presets.${preset.name}.gbt.max_depth,20}
  min_child_weight: 4
  lambda: 10
  gamma: 0.05
  colsample_bynode: 0.12
  max_bin: 24

# `gbt` sees only the counts: beside models that see the neighbours, it then adds the most.
presets:
  quick:
    without: &costly [tfidf, distances, margins, other_distances, other_margins, votes]
    gbt: {eta: 0.2, num_round: 150, max_depth: 12}
  standard:
    without: *costly
    blend: {method: stack}
    models:
      margin_trees: &margin_trees
        groups: [columns, row_statistics, margins]
        params: {eta: 0.07, max_depth: 7, subsample: 0.8, colsample_bynode: 0.1}
      margin_net: &margin_net
        like: neural_net
        groups: [columns, row_statistics, distances, margins]
        params: &short_net
          {layers: [512, 256], embedding: 0, dropout: 0.15, input_dropout: 0.12, epochs: 7, weight_decay: 0.5, members: 3}
  best:
    without: *costly
    blend:
      method: stack
      levels:
        - - weights
          - params: {eta: 0.04, max_depth: 6, colsample_bylevel: 1, colsample_bynode: 0.2}
            seeds: 2
          - like: neural_net
            inputs: scaled
            params:
              layers: [128]
              activation: relu
              embedding: 0
              epochs: 10
              batch_size: 256
              optimizer: adam
              learning_rate: 0.004
              weight_decay: 0.1
            seeds: 3
    models:
      gbt: {seeds: 3}
      margin_trees: *margin_trees
      vote_trees:
        groups: [tfidf, row_statistics, votes, margins, other_margins]
        params: {eta: 0.03, max_depth: 7, subsample: 0.8, colsample_bynode: 0.05}
      vote_net:
        like: neural_net
        groups: [tfidf, row_statistics, votes]
        params: {layers: [512, 256], embedding: 0, dropout: 0.2, input_dropout: 0.12, epochs: 12, weight_decay: 0.3}
        seeds: 2
      margin_net: *margin_net
      wide_net:
        like: neural_net
        groups: [columns, row_statistics, margins, other_margins]
        params: *short_net
        seeds: 3
      count_net:
        like: neural_net
        groups: [columns, row_statistics]
        params:
          {layers: [512, 256, 256], embedding: 0, dropout: 0.15, input_dropout: 0.15, epochs: 30, weight_decay: 0.3, batch_size: 1024}
        seeds: 3
