"""The jobs of a `--multirun`. One that fails is reported at once, and again at the end."""

import json
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.errors import UserError


class JobFailed(UserError):
    """Tells Hydra of a failure. Unlike the job's own error, it is sure to pickle."""


@dataclass
class Job:
    name: str
    has_failed: bool = False
    score: str | None = None  # in words, where a sweeper optimises it
    loss: float = 0


@dataclass(frozen=True)
class Sweep:
    """A launcher may run jobs in other processes, so each leaves a file that says how it went."""

    folder: Path

    @contextmanager
    def job(self, number: int, overrides: Iterable[str]) -> Iterator[Job]:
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
                (self.folder / str(number)).write_text(json.dumps(asdict(job)))

    def finished(self) -> list[Job]:
        files = sorted(self.folder.iterdir(), key=lambda path: int(path.name))
        return [Job(**json.loads(path.read_text())) for path in files]


@contextmanager
def open_sweep() -> Iterator[Sweep]:
    """At the end it names the best job, and raises if any failed, whatever the sweeper allows."""
    with TemporaryDirectory(prefix="foldwise-sweep-") as folder:
        sweep = Sweep(Path(folder))
        try:
            yield sweep
        except JobFailed:  # Hydra raises only the first.
            if not sweep.finished():
                raise
        jobs = sweep.finished()
    if scored := [job for job in jobs if job.score]:
        best = min(scored, key=lambda job: job.loss)
        print(f"Best of {len(scored)}: {best.name}, with {best.score}")
    if failed := [job.name for job in jobs if job.has_failed]:
        raise UserError(f"{len(failed)} of {len(jobs)} jobs failed:", advice="\n".join(failed))
