"""The stage cache: results on disk, under a digest of their config, inputs and code."""

import logging
import os
import pickle
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import xxhash

from pipeline.cache.fingerprints import Unknowable, digest
from pipeline.settings import Settings

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_CHECKSUM_BYTES = 16
_ABANDONED_SECONDS = 3600
_ENTRY = re.compile(r"\w+-[0-9a-f]{32}\.foldwise")
_DRAFT = re.compile(r"\w+-[0-9a-f]{32}\.[0-9a-f]{8}\.foldwise-partial")


@dataclass(frozen=True)
class Cache:
    """Entries appear whole and are never changed, so runs can share a folder without locks."""

    folder: Path
    limit: float  # in bytes; with 0, nothing is read or written

    @classmethod
    def of(cls, settings: Settings) -> "Cache":
        folder = Path(settings.cache_dir or Path(settings.runs_dir, ".cache")).expanduser()
        return cls(folder.absolute(), settings.cache_gb * 2**30)

    def get(self, stage: str, key: object, compute: Callable[[], Result]) -> Result:
        """The stored result for a `key` of the same content, or else what `compute` gives."""
        if self.limit <= 0 or isinstance(name := digest(key), Unknowable):
            return compute()
        path = self.folder / f"{stage}-{name}.foldwise"
        with suppress(OSError):
            if (pickled := _content(path)) is not None:
                with suppress(OSError):
                    os.utime(path)
                return pickle.loads(pickled)
            logger.warning("%s is damaged, and is computed again.", path)
        result = compute()
        try:
            self._store(path, pickle.dumps(result, pickle.HIGHEST_PROTOCOL))
        except (OSError, pickle.PicklingError, AttributeError, TypeError) as error:
            logger.warning("The %s stage could not be cached in %s: %s", stage, self.folder, error)
        return result

    def _store(self, path: Path, pickled: bytes) -> None:
        if (size := len(pickled) + _CHECKSUM_BYTES) > self.limit:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        self._shrink_to(self.limit - size)
        draft = path.with_suffix(f".{secrets.token_hex(4)}.foldwise-partial")
        try:
            with draft.open("xb") as file:
                file.writelines([xxhash.xxh3_128_digest(pickled), pickled])
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _shrink_to(self, size: float) -> None:
        """Remove the entries that were used longest ago, and the drafts of killed runs.

        The folder may hold the user's files too. An entry is known by its name and its checksum.
        """
        entries: list[tuple[os.stat_result, Path]] = []
        for path in self.folder.glob("*.foldwise*"):
            with suppress(FileNotFoundError):  # another run was quicker
                status = path.stat()
                is_old = time.time() - status.st_mtime > _ABANDONED_SECONDS
                if _ENTRY.fullmatch(path.name):
                    entries.append((status, path))
                elif _DRAFT.fullmatch(path.name) and is_old:
                    path.unlink()
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            size -= status.st_size
            with suppress(OSError):
                if size < 0 and _content(path) is not None:
                    path.unlink()


def _content(path: Path) -> memoryview | None:
    """An entry's pickle, if it is as it was written."""
    content = memoryview(path.read_bytes())
    checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return pickled if checksum == xxhash.xxh3_128_digest(pickled) else None
