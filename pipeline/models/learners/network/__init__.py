"""An ensemble of multilayer perceptrons as a learner."""

from pipeline.models.learners.network.learner import Network as LEARNER

__all__ = ["LEARNER"]
