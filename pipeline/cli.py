"""The `foldwise` command."""

import gc
import sys
from functools import cache

from pipeline.config import Config
from pipeline.config.command_line import run_command_line
from pipeline.run_metrics import RunMetrics

_INTERRUPTED = 130  # what shells report for Ctrl-C
_USUAL_THRESHOLDS = gc.get_threshold()


def main() -> None:
    # Start-up makes many objects that live to the end, which the collector need never walk.
    gc.set_threshold(1_000_000)
    try:
        run_command_line(_command)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED)


def _command(config: Config, in_sweep: bool) -> RunMetrics | None:
    # Imported late, so that --help and --cfg do not wait for pandas and the engine.
    from pipeline.commands.dispatch import execute
    from pipeline.store import RunResult

    _end_start_up()
    result = execute(config, in_sweep)
    return result.metrics if isinstance(result, RunResult) else None


@cache  # once in a sweep, or the garbage of earlier runs would be frozen too
def _end_start_up() -> None:
    gc.freeze()
    gc.set_threshold(*_USUAL_THRESHOLDS)
