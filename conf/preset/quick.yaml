# One boosted model.
name: quick
models:
  gbt: {}
