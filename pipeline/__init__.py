"""From raw tables to a checked submission: `pipeline.run("otto", data_dir="data/otto")`."""

from pathlib import Path
from typing import Any

from pipeline.errors import UserError
from pipeline.user_code.declarations import reads

__all__ = ["UserError", "reads", "run"]


def run(
    name: str = "flights",
    /,
    *overrides: str,
    config_dir: str | Path | None = None,
    **settings: Any,
) -> Any:
    """Do the command line's job. A mistake in the settings or the data raises `UserError`.

    Keywords are the command line's keys, with a dict for nested ones (`gbt={"eta": 0.1}`).
    `overrides` are written as on the command line (`"competition.metric=auc"`).
    A run returns its `RunResult`, and each other command a result of its own.
    """
    # Imported here, like everything heavy, so that `foldwise --help` is quick.
    from pipeline.commands.dispatch import execute
    from pipeline.config import compose

    if isinstance(settings.get("competition"), str):  # A dict holds the competition's keys.
        name = settings.pop("competition")
    return execute(compose([f"competition={name}", *overrides], settings, config_dir))
