"""The engine as a learner."""
