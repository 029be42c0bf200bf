# Boosted trees with dropout. It sets every number that a competition tunes under `gbt`.
dart:
  params:
    booster: dart
    rate_drop: 0.05
    skip_drop: 0.5
    eta: 0.2
    num_round: 200
    early_stopping_rounds: null # dropout makes the curve too uneven to stop on
    max_depth: 5
    min_child_weight: 5
    lambda: 10
    gamma: 0
    subsample: 0.8
    colsample_bytree: 1
    colsample_bylevel: 1
    colsample_bynode: 0.5
    max_bin: 256
