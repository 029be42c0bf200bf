"""Feature steps: a data frame in, a data frame of new columns with the same index out."""

import lazy_loader

# __init__.pyi lists the names. Each is imported on first use, so that a run loads Numba, DuckDB or
# scikit-learn only if it needs them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
