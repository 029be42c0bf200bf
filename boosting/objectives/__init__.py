"""The losses that boosting minimises."""

from boosting.objectives.base import Objective

__all__ = ["Objective"]
