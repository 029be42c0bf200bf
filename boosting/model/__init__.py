"""A trained model: prediction, inspection and export."""

from boosting.model.model import Model

__all__ = ["Model"]
