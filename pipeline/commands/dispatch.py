"""Each command is the function `main(settings)` of the module with its name."""

from importlib import import_module

from features._core.threads import limit_threads
from pipeline.commands import run, several_targets
from pipeline.config import Config
from pipeline.data.readers.parsed_files import parsing_once
from pipeline.resolve import resolve
from pipeline.user_code.modules import fresh_modules


@fresh_modules()
@parsing_once()
def execute(config: Config, in_sweep: bool = False) -> object:
    """The command's result. `in_sweep` lets a finished run stand for this one."""
    settings = resolve(config)
    with limit_threads(settings.threads):
        if settings.command == "run" and len(settings.competition.targets) > 1:
            return several_targets.run_each(settings)
        if settings.command == "run":
            return run.main(settings, in_sweep)
        if settings.command in ("replay", "predict") and several_targets.is_named_by(settings):
            return several_targets.use_each(settings)
        # By name, so that a run does not wait for Optuna and scikit-learn.
        return import_module(f"pipeline.commands.{settings.command}").main(settings)
