"""How much of a table may be in memory at once, and the disk space for the rest."""

import re
import secrets
import tempfile
import weakref
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.cache.stage_cache import Cache
from pipeline.errors import UserError
from pipeline.settings import Settings

_LARGEST_PART = 2**28  # bytes; larger parts are no quicker
_LOCK = ".foldwise-lock"
_SPILLED = re.compile(r"[0-9a-f]{16}\.foldwise-spill")


@dataclass(frozen=True, eq=False)
class Budget:
    """The shares are small because a step's work is several times the size of its source."""

    memory: float  # in bytes, as are the shares
    folder: Path

    @classmethod
    def of(cls, settings: Settings) -> "Budget":
        return cls.given(settings.memory_gb, Cache.of(settings).folder / "spill")

    @classmethod
    def given(cls, memory_gb: float | None, folder: Path) -> "Budget":
        return cls(memory_gb * 2**30 if memory_gb else memory_limit(), folder)

    @property
    def table(self) -> float:
        """A larger table is not loaded."""
        return self.memory / 20

    @property
    def part(self) -> float:
        return min(self.memory / 64, _LARGEST_PART)

    def check_fits(self, size: float, what: str, advice: str) -> None:
        """For rows that cannot be split."""
        if size > self.memory / 3:
            raise UserError(
                f"{what} take more than a third of the {self.memory / 2**30:.3g} GiB of memory. "
                f"{advice}, or raise memory_gb."
            )

    def new_file(self) -> Path:
        """A name in a folder that goes when this object does."""
        return self._scratch / f"{secrets.token_hex(8)}.foldwise-spill"

    @cached_property
    def _scratch(self) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / _LOCK):  # A new folder must not look abandoned.
            for folder in self.folder.glob("run-*"):
                with suppress(Timeout, OSError):  # A run that was killed has let go of its lock.
                    if (folder / _LOCK).exists() or not any(folder.iterdir()):
                        _remove(folder, _held(folder))
            folder = Path(tempfile.mkdtemp(prefix="run-", dir=self.folder))
            weakref.finalize(self, _remove, folder, _held(folder))
        return folder


def _held(folder: Path) -> FileLock:
    lock = FileLock(folder / _LOCK, timeout=0, thread_local=False)
    lock.acquire()
    return lock


def _remove(folder: Path, lock: FileLock) -> None:
    """Only what a run puts there, since the cache's folder may be one of the user's."""
    with suppress(OSError):
        for path in folder.iterdir():
            if _SPILLED.fullmatch(path.name):
                path.unlink(missing_ok=True)
    lock.release()
    with suppress(OSError):
        (folder / _LOCK).unlink(missing_ok=True)
        folder.rmdir()


def memory_limit(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit among the control groups that hold this process."""
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
            own = Path(group.lstrip("/"))
            for each in (own, *own.parents):
                with suppress(OSError, ValueError):  # "max" is no limit
                    path = root / "sys/fs/cgroup" / controllers / each / name
                    limits.append(int(path.read_text()))
    return min(limits)
