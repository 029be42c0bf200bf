"""Trees from histograms: the `hist` and `approx` methods on the CPU."""
