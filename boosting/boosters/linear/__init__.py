"""The `gblinear` booster: an elastic net, fitted by coordinate descent."""
