"""Finds a competition's files in a folder, its subfolders and its archives."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from pipeline.data.readers.data_file import COMPRESSIONS, FORMATS, TAR, TEXTS, DataFile, is_hidden
from pipeline.errors import UserError, listing

# A folder with such a name holds a part of the competition, and not an old copy of it.
_PART = re.compile(r"(train|test)(ing)?([-_ ]?(data|set|files))?")
_SHARD = re.compile(r"(part|train|test|shard|chunk)[-_.]?\d+([-_.].*)?")
_MOST_IN_A_PART = 100  # More files than these are one for each row, such as images or texts.


def find_file(location: Path, name: str) -> DataFile | None:
    """Find `name`, in any letter case, in a folder, in an archive in that folder, or in an archive.

    A loose file comes before one that is packed or in a subfolder, and a plain file before a
    compressed one. Failing those, the same table in another format will do.
    """
    if name.endswith("/"):
        return None
    wanted, folder = DataFile(Path(name)), PurePosixPath(name).parent.name
    others = [wanted.stem + form for form in (*FORMATS, *TEXTS, "")]
    if folder:
        loose = _loose_files(location / PurePosixPath(name).parent)
        inner = [f for f in _inner_files(location) if _stem(f.folder) == _stem(folder)]
    elif found := _pick(loose := _loose_files(location), [wanted.name]):
        return found
    else:
        inner = _inner_files(location)
    loose = [file for file in loose if not _is_bundle(file)]
    if found := _pick(loose, [wanted.name]) or _pick(inner, [wanted.name]):
        return found
    return _pick(loose, others) or _pick(inner, others) or _alone_in(inner, wanted.stem)


def find_table(location: Path, name: str) -> DataFile | None:
    """A file, or else a folder of files with its name in any format. `name/` is only a folder."""
    if file := find_file(location, name):
        return file
    path = location / name
    others = table_folders(location) if path.parent == location else _subfolders(path.parent)
    alike = (folder for folder in others if _stem(folder.name) == _stem(path.name))
    # Both `book/` and `book.parquet/` may be there.
    found = path if path.is_dir() else min(alike, key=lambda f: f.name != path.name, default=None)
    return None if found is None else DataFile(found)


def table_folders(location: Path) -> list[Path]:
    """The subfolders that lie beside train and test, each of which may be a table."""
    return _subfolders(_wrapper(location) or location)


def all_files(location: Path) -> list[DataFile]:
    """Whatever `find_file` can find, the forms that it prefers first."""
    loose = _loose_files(location)
    bundles = [file for file in loose if _is_bundle(file) or file.path == location]
    inner = _inner_files(location, bundles)
    formats = (*FORMATS, *TEXTS, "")
    return sorted(
        [file for file in loose if not _is_bundle(file)] + inner,
        key=lambda file: (
            formats.index(file.format),
            file.member is not None or file.path.parent != location,
            COMPRESSIONS.index(file.compression),
        ),
    )


def listed_name(file: DataFile, location: Path) -> str:
    """One that `find_file` finds it by. `train/data.csv` is not `test/data.csv`."""
    name = PurePosixPath(file.member).name if file.member else file.path.name
    name = name[: len(file.plain_name)] + ".csv" * ("." not in file.plain_name)
    is_top = file.path == location and "/" not in (file.member or "")
    is_inner = not is_top if file.member else file.path.parent != location and file.path != location
    folder = _stem(file.folder)
    if is_inner and _PART.fullmatch(folder) and not re.search("train|test|submi", file.stem):
        return f"{file.folder[: len(folder)]}/{name}"
    return name


def how_to_unpack(location: Path) -> str:
    """A sentence for a message, if the place holds archives that cannot be read."""
    names = [f.path.name for f in _loose_files(location) if f.name.endswith((".7z", ".rar"))]
    return f" Unpack {listing(names, 3)} first." if names else ""


def _stem(name: str) -> str:
    return DataFile(Path(TAR.sub("", name.lower()))).stem


def _is_bundle(file: DataFile) -> bool:
    """Of files that go by their own names, as that in `train.csv.zip` does not."""
    return file.is_tar or (file.compression == ".zip" and not file.format)


def _inner_files(location: Path, archives: list[DataFile] | None = None) -> list[DataFile]:
    archives = _loose_files(location) if archives is None else archives
    return [*(member for file in archives for member in file.members()), *_in_subfolders(location)]


def _in_subfolders(location: Path) -> Iterator[DataFile]:
    """The files of `train/` and its kin, and any that an unzipping left in a folder of its name."""
    if wrapper := _wrapper(location):
        yield from (file for file in _loose_files(wrapper) if not _is_bundle(file))
        yield from _inner_files(wrapper)
        return
    for folder in _subfolders(location):
        stem, is_crowded = _stem(folder.name), _is_crowded(folder)
        files = [] if is_crowded else _loose_files(folder)
        if not _PART.fullmatch(stem):
            yield from (file for file in files if len(files) == 1 and file.stem == stem)
        elif is_crowded and (own := folder / f"{stem}.csv").is_file():
            yield DataFile(own)
        elif _are_shards([file for file in files if file.format and file.name[0] != "_"]):
            yield DataFile(folder)
        else:
            yield from files


def _wrapper(location: Path) -> Path | None:
    """The one subfolder that holds train and test, where nothing but a sample lies beside it."""
    folders, files = _subfolders(location), _loose_files(location)
    tables = [file for file in files if file.format in FORMATS or file.compression]
    stems = [_stem(each.name) for each in folders] + [file.stem for file in files]
    if any("submi" not in file.stem for file in tables) or any(map(_PART.fullmatch, stems)):
        return None
    holders = [
        folder
        for folder in folders
        if not _is_crowded(folder)
        and {"train", "test"} <= {_stem(path.name) for path in folder.iterdir()}
    ]
    return holders[0] if len(holders) == 1 else None


def _subfolders(location: Path) -> list[Path]:
    paths = sorted(location.iterdir()) if location.is_dir() else []
    return [p for p in paths if p.is_dir() and not is_hidden(p.name) and os.access(p, os.R_OK)]


def _is_crowded(folder: Path) -> bool:
    return next(islice(folder.iterdir(), _MOST_IN_A_PART, None), None) is not None


def _are_shards(files: list[DataFile]) -> bool:
    """Of one table, as `part-0.parquet` and `part-1.parquet` are."""
    return len(files) > 1 and all(
        file.format in FORMATS and _SHARD.fullmatch(file.stem) for file in files
    )


def _alone_in(files: list[DataFile], folder: str) -> DataFile | None:
    """`train/data.csv` is train, if that folder has no other table."""
    tables = [file for file in files if file.format in FORMATS and _stem(file.folder) == folder]
    return tables[0] if len(tables) == 1 else None


def _loose_files(location: Path) -> list[DataFile]:
    paths = sorted(location.iterdir()) if location.is_dir() else [location]
    return [DataFile(path) for path in paths if path.is_file() and not is_hidden(path.name)]


def _pick(files: list[DataFile], names: list[str]) -> DataFile | None:
    named: dict[str, list[DataFile]] = {}
    for file in files:
        named.setdefault(file.name, []).append(file)
    for name in names:
        for suffix in COMPRESSIONS:
            matches = named.get(name + suffix, [])
            if len(matches) > 1:
                raise UserError(f"There is more than one {name}: {listing(matches)}. Keep one.")
            if matches:
                return matches[0]
    return None
