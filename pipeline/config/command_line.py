"""Lets Hydra read the command line, and hands each config that it composes to a command."""

import argparse
import os
import sys
from collections.abc import Iterator
from string import Template

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipeline.config.checking import as_user_errors, checked
from pipeline.config.composition import HYDRA_VERSION, for_command, register
from pipeline.config.sweeps import Command, open_sweep, run_job
from pipeline.errors import exit_on_mistake


def run_command_line(command: Command) -> None:
    """Run `command` once, or with `--multirun` once for each job, perhaps in another process."""

    def task(config: DictConfig) -> float | None:
        runtime = HydraConfig.get()
        if runtime.mode == RunMode.MULTIRUN:
            return run_job(command, config, sweep)
        with exit_on_mistake():  # here too, or Hydra would add a report of its own
            command(checked(config, runtime.overrides.task), False)
        return None

    if sys.version_info >= (3, 14):
        # Hydra 1.3 cannot start without this: one of its help texts is an object, not a string.
        argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    # Makes Hydra raise errors, not print them, so that they all reach the user in one form.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    sys.argv[1:] = for_command(sys.argv[1:])  # `hydra.main` takes its arguments from nowhere else.
    register(is_folder_named=any(word.startswith(("--config-dir", "-cd")) for word in sys.argv))
    flags = [word for word in sys.argv[1:] if word.startswith("-")]
    with exit_on_mistake(), as_user_errors(), open_sweep() as sweep:
        if flags in (["--help"], ["-h"]):
            print(_help([word for word in sys.argv[1:] if word not in flags]))
        else:
            hydra.main("pkg://conf", "config", HYDRA_VERSION)(task)()


def _help(overrides: list[str]) -> str:
    """Hydra's own text, in half the time: Hydra copies every schema for each group it lists."""
    with hydra.initialize_config_module("conf", version_base=HYDRA_VERSION):
        config = hydra.compose("config", overrides, return_hydra_config=True)
        groups = "".join(_groups(GlobalHydra.instance().config_loader().get_sources()))
    template = Template(config.hydra.help.template)
    job = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return template.safe_substitute(APP_CONFIG_GROUPS=groups, CONFIG=OmegaConf.to_yaml(job))


def _groups(sources: list[ConfigSource], group: str = "") -> Iterator[str]:
    """A line with the options of each config group, but for Hydra's own."""
    holders = [source for source in sources if source.is_group(group)]
    options = {name for each in holders for name in each.list(group, ObjectType.CONFIG)}
    if group and options:
        yield f"{group}: {', '.join(sorted(options))}\n"
    for name in sorted({name for each in holders for name in each.list(group, ObjectType.GROUP)}):
        if (path := f"{group}/{name}".lstrip("/")) != "hydra":
            yield from _groups(sources, path)
