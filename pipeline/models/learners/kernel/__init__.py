"""A kernel machine as a learner."""

from pipeline.models.learners.kernel.learner import Kernel as LEARNER

__all__ = ["LEARNER"]
