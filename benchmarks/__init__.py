"""Timings beside XGBoost, LightGBM and CatBoost. See docs/benchmarks.md."""
