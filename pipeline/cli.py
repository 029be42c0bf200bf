"""The `foldwise` command."""

import gc
import sys
from collections.abc import Callable
from functools import cache

from pipeline.config import run_command_line
from pipeline.settings import Settings

_INTERRUPTED = 130  # what shells report for Ctrl-C


def main() -> None:
    try:
        run_command_line(lambda settings, in_sweep: _import_stages()(settings, in_sweep))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED)


@cache  # once in a sweep, or the garbage of earlier runs would be frozen too
def _import_stages() -> Callable[[Settings, bool], object]:
    """Imported late, so that --help and --cfg do not wait for pandas and the engine."""
    # The imports make many objects that live to the end, which the collector need never walk.
    gc.disable()
    try:
        import pipeline.commands.run  # noqa: F401
        from pipeline.commands.dispatch import execute
    finally:
        gc.freeze()
        gc.enable()
    return execute
