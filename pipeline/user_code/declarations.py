"""What a user's function says that it reads. Only then may a stored result stand in for a call."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import xxhash

from pipeline.errors import UserError

Code = TypeVar("Code")

_MARK = "_foldwise_reads"


def reads(*inputs: str | os.PathLike[str]) -> Callable[[Code], Code]:
    """Declare all that a function or class of yours reads, so that its results can be cached.

    They must depend only on its arguments, its own file and `inputs`.

    Args:
        *inputs: Files, folders, and environment variables written as `"$NAME"`.

    Returns:
        A decorator, which gives the function or class back with a mark on it.
    """
    if not all(isinstance(each, str | os.PathLike) for each in inputs):
        raise UserError('Write @pipeline.reads() or @pipeline.reads("file", "folder", "$NAME").')

    def mark(code: Code) -> Code:
        setattr(code, _MARK, [os.fspath(each) for each in inputs])
        return code

    return mark


def declared_inputs(code: object) -> list[str] | None:
    """A subclass may read more than its parent, so it inherits no mark."""
    return getattr(code, "__dict__", {}).get(_MARK)


def content_of(inputs: Iterable[str]) -> str:
    """A digest of these files, folders and variables as they are now."""
    return xxhash.xxh3_128_hexdigest(repr([list(_parts(each)) for each in inputs]).encode())


def _parts(name: str) -> Iterator[object]:
    path = Path(name).expanduser()
    if name.startswith("$"):
        yield os.environ.get(name[1:])
    elif path.is_dir():
        for folder, inner, files in os.walk(path, followlinks=True):
            inner[:] = sorted(set(inner) - {"__pycache__"})
            for file in (Path(folder, each) for each in sorted(files)):
                yield str(file.relative_to(path)), _hash(file)
    else:
        yield _hash(path)


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]
