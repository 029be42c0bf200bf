"""The typed settings of a run. The values are in conf/, and docs/pipeline.md explains them."""

from pipeline.settings.root import Settings

__all__ = ["Settings"]
