# An elastic net. The settings under `gbt` that shape trees have no effect on it.
gblinear:
  params:
    booster: gblinear
    eta: 0.5
    num_round: 200
    early_stopping_rounds: 10
    lambda: 0.001 # both penalties count for each row, unlike a tree's
    alpha: 0
