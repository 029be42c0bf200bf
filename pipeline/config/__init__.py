"""From Hydra's config to `Settings`. Only this package knows Hydra, and it reads no data."""

from pipeline.config.checking import Config, PendingConfig, read_settings
from pipeline.config.composition import compose

__all__ = ["Config", "PendingConfig", "compose", "read_settings"]
