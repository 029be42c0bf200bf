"""From Hydra's config to `Settings`. Only this package knows Hydra, and it reads no data."""

from pipeline.config.checking import AutoConfig, Config, read_settings
from pipeline.config.composition import compose

__all__ = ["AutoConfig", "Config", "compose", "read_settings"]
