"""Each command is the function `main(settings)` of the module with its name."""

from importlib import import_module
from typing import Any

from pipeline.settings import Settings


def execute(settings: Settings) -> Any:
    return import_module(f"pipeline.commands.{settings.command}").main(settings)
