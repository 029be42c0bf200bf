"""The feature search, which serves both the step `discover` and the command."""
