"""The kinds of model that a run can train."""
