"""From raw tables to a checked submission: `pipeline.run("otto", data_dir="data/otto")`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.store import RunResult

__all__ = ["UserError", "run"]


def run(
    competition: str = "flights",
    *overrides: str,
    config_dir: str | Path | None = None,
    **settings: Any,
) -> "RunResult":
    """Do the command line's job. A mistake in the settings or the data raises `UserError`.

    Keywords are the command line's keys, with a dict for nested ones (`gbt={"eta": 0.1}`).
    `overrides` are written as on the command line (`"competition.metric=auc"`).
    """
    # Imported here, like everything heavy, so that `foldwise --help` is quick.
    from pipeline.config import compose
    from pipeline.stages import run_stages

    return run_stages(compose([f"competition={competition}", *overrides], settings, config_dir))
