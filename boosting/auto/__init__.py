"""Estimators that tune themselves: they race some configurations, and blend the winners."""
