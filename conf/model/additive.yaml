# A smooth shape for each feature. The settings under `gbt` that shape trees have no effect on it.
additive:
  params:
    booster: additive
    eta: 1
    num_round: 50
    early_stopping_rounds: 10
    smoothing: null # chosen for each column
    lambda: 1
    alpha: 0
    max_bin: 256
