"""Where results go, how they get there without overwriting anything, and how runs are found."""

import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import xxhash
from filelock import FileLock

from pipeline.cache.fingerprints import digest
from pipeline.errors import UserError
from pipeline.settings.root import COMMANDS, Settings

logger = logging.getLogger(__name__)

_KEY = "output_dir"
_LOCK = ".foldwise-lock"
_LOCK_NAME = re.compile(rf"\..+\.[0-9a-f]+{re.escape(_LOCK)}")
_RECORD = ".foldwise-written"  # a line for each version of each file


def competition_folder(settings: Settings) -> Path:
    return Path(settings.runs_dir, settings.competition.name).expanduser().resolve()


def choose_output_dir(settings: Settings) -> Path:
    """Where a command's result will go. Called first, so that no work is wasted on a bad place."""
    if settings.output_dir is None:
        label = "-synthetic" if settings.is_synthetic else ""
        name = f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}{label}"
        kind = "" if settings.command == "run" else settings.command
        folder = competition_folder(settings) / kind / name
    else:
        folder = Path(settings.output_dir).expanduser().resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise in_use(folder)
    if folder == Path.cwd() or os.path.ismount(folder):  # neither can be replaced by a rename
        raise UserError(f"name a folder inside {folder}, such as {folder / 'run'}.", key=_KEY)
    parent = next(parent for parent in folder.parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise UserError(f"cannot make a folder in {parent}.", key=_KEY)
    return folder


def in_use(folder: Path) -> UserError:
    return UserError(f"{folder} is in use, and is never overwritten. Name another.", key=_KEY)


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """Gives a hidden draft to fill, which then becomes `folder` in one step."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(folder.parent)
    lock = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}{_LOCK}")
    draft = lock.with_suffix(".partial")
    try:
        with FileLock(lock):
            draft.mkdir()
            yield draft
            try:
                # Both calls refuse a folder that another run has filled in the meantime.
                if folder.exists():
                    folder.rmdir()
                draft.rename(folder)
            except OSError as error:
                kept = draft.rename(draft.with_suffix(".finished"))
                message = f"Cannot use {folder} ({error.strerror}). The run is in {kept}."
                raise UserError(message) from error
    finally:
        _discard(lock)


def rewrite(folder: Path, texts: Mapping[str, str], may_move: bool = False) -> Path:
    """For files that a command writes again and again: only what it wrote itself is replaced.

    Gives the folder: with `may_move`, a subfolder if theirs is taken.
    """
    if taken := _users_files(folder, texts):
        problem = f"{taken[0]} was not written by this command, or has been edited since"
        if not may_move:
            raise UserError(f"{problem}. It is never overwritten. Name another.", key=_KEY)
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


def register(settings: Settings, folder: Path) -> None:
    """Leave the address of a run that goes elsewhere with the competition's other runs."""
    home = competition_folder(settings)
    if folder.parent == home and folder.name not in COMMANDS:
        return
    # Relative within the project, so that the project can be moved.
    is_near = folder.is_relative_to(home.parents[1])
    address = os.fsencode(os.path.relpath(folder, home) if is_near else folder)
    try:
        (home / ".links").mkdir(parents=True, exist_ok=True)
        (home / ".links" / digest(address)).write_bytes(address)
    except OSError as error:
        logger.warning("The leaderboard will not know of this run: %s", error)


def find_folders(settings: Settings) -> list[Path]:
    """Those that should each hold a run of this competition."""
    home = competition_folder(settings)
    own = [path for path in home.glob("[!.]*") if path.name not in COMMANDS]
    addresses = [path.read_bytes() for path in home.glob(".links/*")]
    linked = [(home / os.fsdecode(each)).resolve() for each in addresses if each.strip(b"\0")]
    # A folder above a linked run, such as a sweep's, is no run itself.
    above = {parent for path in linked for parent in path.parents}
    return sorted({path.resolve() for path in (*own, *linked) if path.is_dir()} - above)


def _remove_abandoned(parent: Path) -> None:
    """The drafts of killed runs. A living run holds its lock, which ends with its process."""
    for lock in parent.glob(f".*{_LOCK}"):
        with suppress(OSError):
            if _LOCK_NAME.fullmatch(lock.name) and not lock.stat().st_size:  # or it is the user's
                with FileLock(lock, timeout=0):
                    _discard(lock)


def _discard(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(".partial"), ignore_errors=True)
    with suppress(OSError):
        lock.unlink()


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
