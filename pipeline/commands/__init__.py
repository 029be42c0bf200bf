"""Each command is the function `main(settings)` of the module with its name."""

from importlib import import_module
from typing import Any

from pipeline.settings import Settings


def execute(settings: Settings, in_sweep: bool = False) -> Any:
    main = import_module(f"pipeline.commands.{settings.command}").main
    return main(settings, in_sweep) if settings.command == "run" else main(settings)
