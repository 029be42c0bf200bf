# The same with small trees, as a second member of a blend: model=[gbt,gbt_shallow]
gbt_shallow:
  params:
    max_depth: 4
