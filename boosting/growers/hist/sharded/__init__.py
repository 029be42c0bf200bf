"""Histogram trees whose rows lie in several processes: all that `distributed` sees of `hist`."""
