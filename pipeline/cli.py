"""The `foldwise` command."""

import sys

from pipeline.config import run_command_line
from pipeline.settings import Settings

_INTERRUPTED = 130  # what shells report for Ctrl-C


def main() -> None:
    try:
        run_command_line(_run_job)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED)


def _run_job(settings: Settings) -> None:
    # Imported here so that --help and --cfg do not wait for pandas and the engine.
    from pipeline.stages import run_stages

    run_stages(settings)
