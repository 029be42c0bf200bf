"""Files that a command writes again and again. Only what it wrote itself is ever replaced."""

import logging
import secrets
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

import xxhash

from pipeline.errors import UserError

logger = logging.getLogger(__name__)

_RECORD = ".foldwise-written"  # a line for each version of each file


def rewrite(folder: Path, texts: Mapping[str, str], may_move: bool = False) -> Path:
    """Write these files, and give the folder: with `may_move`, a subfolder if theirs is taken."""
    if taken := _users_files(folder, texts):
        problem = f"{taken[0]} was not written by this command, or has been edited since"
        if not may_move:
            raise UserError(f"{problem}. It is never overwritten. Name another.", key="output_dir")
        places = (folder / str(number) for number in count(2))
        folder = next(p for p in places if not p.is_file() and not _users_files(p, texts))
        logger.warning("%s, so it stays as it is. The new one is in %s.", problem, folder)
    folder.mkdir(parents=True, exist_ok=True)
    contents = {name: text.encode() for name, text in texts.items()}
    # First, and only ever added to, so that neither a crash nor a race disowns a file.
    with (folder / _RECORD).open("a", encoding="utf-8") as record:
        record.writelines(f"{_line(name, content)}\n" for name, content in contents.items())
    for name, content in contents.items():
        draft = folder / f".{name}.{secrets.token_hex(8)}"
        try:
            draft.write_bytes(content)
            draft.replace(folder / name)
        finally:
            draft.unlink(missing_ok=True)
    return folder


def _users_files(folder: Path, names: Iterable[str]) -> list[Path]:
    def is_users(path: Path) -> bool:
        if path.is_symlink() or path.is_dir():
            return True
        if not path.exists():
            return False
        line, record = _line(path.name, path.read_bytes()), folder / _RECORD
        return not record.is_file() or line.encode() not in record.read_bytes().splitlines()

    return [folder / name for name in names if is_users(folder / name)]


def _line(name: str, content: bytes) -> str:
    return f"{xxhash.xxh3_128_hexdigest(content)} {name}"
