"""Any class with scikit-learn's interface as a learner."""

from pipeline.models.learners.estimator.learner import Estimator as LEARNER

__all__ = ["LEARNER"]
