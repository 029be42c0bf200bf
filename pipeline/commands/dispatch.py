"""Each command is the function `main(settings)` of the module with its name."""

from importlib import import_module
from pathlib import Path
from typing import Any

from pipeline.settings import Settings
from pipeline.user_code.modules import fresh_modules

LISTING = "targets.json"  # marks the folder of a run with several targets


@fresh_modules()
def execute(settings: Settings, in_sweep: bool = False) -> Any:
    if settings.command == "run" and len(settings.competition.targets) > 1:
        return import_module("pipeline.commands.several_targets").run_each(settings)
    is_of_several = settings.run is not None and Path(settings.run, LISTING).expanduser().exists()
    if settings.command in ("replay", "predict") and is_of_several:
        return import_module("pipeline.commands.several_targets").use_each(settings)
    main = import_module(f"pipeline.commands.{settings.command}").main
    return main(settings, in_sweep) if settings.command == "run" else main(settings)
