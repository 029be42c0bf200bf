"""The range primitive behind joins, lags and windows, and statistics over ranges."""
