"""The step after composition, in which `competition=auto` reads the data files."""

from features._core.threads import limit_threads, usable_threads
from pipeline.config import Config
from pipeline.settings import Settings


def resolve(config: Config) -> Settings:
    """Complete a config by working out what `competition=auto` leaves open.

    Args:
        config: What `pipeline.config.compose` gave.

    Returns:
        The settings. Those of any other competition are returned as they came.
    """
    if isinstance(config, Settings):
        return config
    from pipeline.auto.configure import work_out  # Other runs need not wait for it.

    with limit_threads(usable_threads(config.n_jobs)):
        draft = work_out(config.given)
    return config.completed(draft.values, draft.to_yaml())
