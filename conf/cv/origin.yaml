# A forecast of `horizon` from one origin, learnt from the same forecast at earlier origins.
scheme: origin
n_folds: 1
horizon: null # as far as test reaches beyond train
origin: null # the last time that the last fold sees; by default one horizon before train ends
n_origins: 4
stride: null # between training origins; by default the horizon
refit: true
