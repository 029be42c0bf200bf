"""The jobs of a `--multirun`. One that fails is reported at once, and again at the end."""

import json
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from pipeline.config.checking import Config, as_user_errors, checked
from pipeline.errors import UserError
from pipeline.run_metrics import RunMetrics
from pipeline.settings.interpolation import as_text

# Where each of Hydra's optimising sweepers keeps its direction, and whether a value means "higher".
_DIRECTIONS: dict[str, Callable[[object], bool]] = {
    "direction": lambda value: getattr(value, "name", value) == "maximize",  # Optuna
    "optim.maximize": bool,  # Nevergrad
    "ax_config.experiment.minimize": lambda value: not value,  # Ax
}

Command = Callable[[Config, bool], RunMetrics | None]  # It is told whether it is a job of a sweep.


class JobFailed(UserError):
    """Tells Hydra of a failure. Unlike the job's own error, it is sure to pickle."""


@dataclass
class Job:
    name: str
    has_failed: bool = False
    score: str | None = None  # in words
    loss: float | None = None  # where a sweeper optimises it


@contextmanager
def open_sweep() -> Iterator[Path]:
    """A folder in which each job says how it went, as a launcher may run it in another process.

    At the end it lists the scores, and raises if any failed, whatever the sweeper allows.
    """
    with TemporaryDirectory(prefix="foldwise-sweep-") as folder:
        sweep = Path(folder)
        try:
            yield sweep
        except JobFailed:  # Hydra raises only the first.
            if not any(sweep.iterdir()):
                raise
        files = sorted(sweep.iterdir(), key=lambda path: int(path.name))
        jobs = [Job(**json.loads(path.read_text())) for path in files]
    for job in filter(lambda job: job.score, jobs):  # Parallel jobs print in any order.
        print(f"{job.name}: {job.score}")
    if scored := [job for job in jobs if job.loss is not None]:
        best = min(scored, key=lambda job: job.loss or 0)
        print(f"Best of {len(scored)}: {best.name}, with {best.score}")
    if failed := [job.name for job in jobs if job.has_failed]:
        raise UserError(f"{len(failed)} of {len(jobs)} jobs failed:", advice="\n".join(failed))


def run_job(command: Command, config: DictConfig, sweep: Path) -> float | None:
    """Gives the sweeper the CV score, negated if need be so that its best is the best run."""
    runtime = HydraConfig.get()
    number, overrides = runtime.job.num, list(runtime.overrides.task)
    maximizes = _maximizes(runtime.sweeper)
    with _recorded(sweep, number, overrides) as job, as_user_errors():
        if maximizes is not None and config.command != "run":
            raise UserError(f"command={config.command} has no CV score for a sweeper to optimise.")
        if config.output_dir is not None:
            config.output_dir = as_text(str(Path(str(config.output_dir), str(number))))
        if (metrics := command(checked(config, overrides), True)) is None:
            return None
        loss = -metrics["cv_score"] if metrics["maximize"] else metrics["cv_score"]
        job.score = f"CV {metrics['metric']} {metrics['cv_score']:.5f}"
        job.loss = None if maximizes is None else loss
        return -loss if maximizes else loss


def _maximizes(sweeper: DictConfig) -> bool | None:
    """None for a sweeper that has no direction, such as Hydra's own grid."""
    for key, is_upwards in _DIRECTIONS.items():
        if (value := OmegaConf.select(sweeper, key)) is not None:
            return is_upwards(value)
    return None


@contextmanager
def _recorded(sweep: Path, number: int, overrides: list[str]) -> Iterator[Job]:
    job = Job(f"Job {number} ({' '.join(overrides)})")
    print(job.name, file=sys.stderr)
    try:
        yield job
    except Exception as error:
        if not isinstance(error, UserError | OSError):
            traceback.print_exc()
        print(f"Job {number} failed: {error}", file=sys.stderr)
        job.has_failed = True
        raise JobFailed(f"{job.name} failed: {error}") from None
    finally:
        with suppress(FileNotFoundError):  # on another machine
            (sweep / str(number)).write_text(json.dumps(asdict(job)))
