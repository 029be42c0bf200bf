"""The stage cache: results on disk, under a digest of their config, inputs and code."""

import io
import logging
import os
import pickle
import re
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import xxhash

from pipeline.cache.fingerprints import Unknowable, digest
from pipeline.settings import Settings

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

LARGE_BYTES = 2**18
_CHECKSUM_BYTES = 16
_ABANDONED_SECONDS = 3600
_ENTRY = re.compile(r"\w+-[0-9a-f]{32}\.foldwise")
_DRAFT = re.compile(r"\w+-[0-9a-f]{32}\.[0-9a-f]{8}\.foldwise-partial")


@dataclass(frozen=True)
class Cache:
    """Entries appear whole and are only ever replaced whole, so runs share a folder without locks.

    A large `bytes` in a result, such as a model's file, has an entry of its own, named after its
    content. Once run folders hold that file, the entry holds only their addresses. A hard link
    would save as much, but an edit of the cache or of one run would then reach every other run.
    """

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
            return self._load(path)
        result = compute()
        try:
            self._store(path, result)
        except (OSError, pickle.PicklingError, AttributeError, TypeError) as error:
            logger.warning("The %s stage could not be cached in %s: %s", stage, self.folder, error)
        return result

    def hand_over(self, file: Path, content: bytes) -> None:
        """Give up any copy of `content`, and read it from `file` for as long as it is there."""
        if self.limit <= 0 or len(content) < LARGE_BYTES:
            return
        entry = self.folder / _file_entry(content)
        with suppress(OSError, ValueError):  # Then there is no copy, or it stays.
            held, home = self._load(entry), self.folder.resolve()
            others = [] if isinstance(held, bytes) else [a for a in held if (home / a).exists()]
            # Relative, so that the runs can move along with their cache.
            _write(entry, [pickle.dumps([os.path.relpath(file, home), *others])])

    def _load(self, path: Path) -> Any:
        """Raises an OSError unless the entry and the files that it names are whole."""
        if (pickled := _content(path)) is None:
            logger.warning("%s is damaged, and is computed again.", path)
            raise FileNotFoundError(path)
        with suppress(OSError):
            os.utime(path)
        return _Unpickler(pickled, self._load_file).load()

    def _load_file(self, name: str) -> bytes:
        if isinstance(held := self._load(self.folder / name), bytes):
            return held
        for address in held:
            with suppress(OSError):
                if _file_entry(content := (self.folder / address).read_bytes()) == name:
                    return content
        raise FileNotFoundError(name)

    def _store(self, path: Path, result: object) -> None:
        (pickler := _Pickler(pickled := _Pieces())).dump(result)
        entries = {self.folder / n: _Pieces([pickle.dumps(f)]) for n, f in pickler.files.items()}
        entries[path] = pickled
        size = sum(_CHECKSUM_BYTES + sum(map(len, each)) for each in entries.values())
        if size > self.limit:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        self._shrink_to(self.limit - size)
        for entry, pieces in entries.items():
            _write(entry, pieces)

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


class _Pieces(list[bytes | memoryview]):
    """A stream that keeps what it is given. Large arrays come as views, and so are not copied."""

    def write(self, piece: bytes | pickle.PickleBuffer) -> None:
        self.append(piece.raw() if isinstance(piece, pickle.PickleBuffer) else piece)


class _Pickler(pickle.Pickler):
    """Leaves large files out, and names their entries instead."""

    def __init__(self, stream: _Pieces) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.files: dict[str, bytes] = {}

    def persistent_id(self, part: object) -> str | None:
        if type(part) is not bytes or len(part) < LARGE_BYTES:
            return None
        self.files[name := _file_entry(part)] = part
        return name


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: io.BytesIO, load_file: Callable[[str], bytes]) -> None:
        super().__init__(pickled)
        self._load_file = load_file

    def persistent_load(self, name: str) -> bytes:
        return self._load_file(name)


def _file_entry(content: bytes) -> str:
    return f"file-{xxhash.xxh3_128_hexdigest(content)}.foldwise"


def _write(path: Path, pieces: Sequence[bytes | memoryview]) -> None:
    checksum = xxhash.xxh3_128()
    for piece in pieces:
        checksum.update(piece)
    draft = path.with_suffix(f".{secrets.token_hex(4)}.foldwise-partial")
    try:
        with draft.open("xb") as file:
            file.writelines([checksum.digest(), *pieces])
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _content(path: Path) -> io.BytesIO | None:
    """An entry's pickle, if it is as it was written."""
    stream = io.BytesIO(content := path.read_bytes())
    checksum = xxhash.xxh3_128_digest(memoryview(content)[_CHECKSUM_BYTES:])
    return stream if stream.read(_CHECKSUM_BYTES) == checksum else None
