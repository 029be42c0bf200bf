"""What a competition's own `loader` or `synthetic` function returns."""

from pipeline.data.tables import Tables

__all__ = ["Tables"]
