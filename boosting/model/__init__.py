"""A trained model, and what can be done with one besides predicting."""

from boosting.model.model import Model, unpickle

__all__ = ["Model", "unpickle"]  # Pickles name these here, so they must stay.
