# Boosted trees with the parameters under `gbt`, as the competition and the command line set them.
gbt:
  params: {}
