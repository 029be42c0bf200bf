"""The models stage: cross-validating each model, and predicting the test rows."""
