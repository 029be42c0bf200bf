"""The engine as a learner."""

from pipeline.models.learners.boosting.learner import Boosting as LEARNER

__all__ = ["LEARNER"]
