"""Lets Hydra read the command line, and hands each config that it composes to a command."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipeline.config.checking import Config, as_user_errors, checked
from pipeline.config.composition import HYDRA_VERSION, for_command, register
from pipeline.config.sweeps import Sweep, open_sweep
from pipeline.errors import UserError, exit_on_mistake
from pipeline.run_metrics import RunMetrics
from pipeline.settings.interpolation import as_text

# Where each of Hydra's optimising sweepers keeps its direction, and whether a value means "higher".
_DIRECTIONS: dict[str, Callable[[object], bool]] = {
    "direction": lambda value: getattr(value, "name", value) == "maximize",  # Optuna
    "optim.maximize": bool,  # Nevergrad
    "ax_config.experiment.minimize": lambda value: not value,  # Ax
}

Command = Callable[[Config, bool], RunMetrics | None]  # It is told whether it is a job of a sweep.


def run_command_line(command: Command) -> None:
    """Run `command` once, or with `--multirun` once for each job, perhaps in another process."""

    def task(config: DictConfig) -> float | None:
        runtime = HydraConfig.get()
        if runtime.mode == RunMode.MULTIRUN:
            return _job(command, config, sweep)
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
    with exit_on_mistake(), as_user_errors(), open_sweep() as sweep:
        hydra.main("pkg://conf", "config", HYDRA_VERSION)(task)()


def _job(command: Command, config: DictConfig, sweep: Sweep) -> float | None:
    """Gives the sweeper the CV score, negated if need be so that its best is the best run."""
    runtime = HydraConfig.get()
    number, overrides = runtime.job.num, list(runtime.overrides.task)
    maximizes = _maximizes(runtime.sweeper)
    with sweep.job(number, overrides) as job, as_user_errors():
        if maximizes is not None and config.command != "run":
            raise UserError(f"command={config.command} has no CV score for a sweeper to optimise.")
        if config.output_dir is not None:
            config.output_dir = as_text(str(Path(str(config.output_dir), str(number))))
        if (metrics := command(checked(config, overrides), True)) is None:
            return None
        job.loss = -metrics["cv_score"] if metrics["maximize"] else metrics["cv_score"]
        if maximizes is not None:
            job.score = f"CV {metrics['metric']} {metrics['cv_score']:.5f}"
        return -job.loss if maximizes else job.loss


def _maximizes(sweeper: DictConfig) -> bool | None:
    """None for a sweeper that has no direction, such as Hydra's own grid."""
    for key, is_upwards in _DIRECTIONS.items():
        if (value := OmegaConf.select(sweeper, key)) is not None:
            return is_upwards(value)
    return None
