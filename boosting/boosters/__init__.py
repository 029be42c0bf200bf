"""What one round of boosting does, for each kind of model."""
