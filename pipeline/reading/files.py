"""Finds a competition's files in the forms in which Kaggle serves them."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from pipeline.errors import UserError, listing

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# In order of preference, where one table is there in several forms.
FORMATS = (".csv", ".tsv", ".parquet", ".pq", ".feather", ".arrow", *WORKBOOKS, ".libsvm", ".svm")
TEXTS = (".tab", ".psv", ".asc", ".dat", ".data", ".txt")  # which may or may not be tables
_COMPRESSIONS = ("", ".gz", ".zip")


@dataclass(frozen=True)
class DataFile:
    """A file, or a member of a zip file. Either may itself be compressed."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return str(self.path / self.member if self.member else self.path)

    @property
    def name(self) -> str:
        return (PurePosixPath(self.member) if self.member else self.path).name.lower()

    @property
    def compression(self) -> str:
        return _suffix(self.name, _COMPRESSIONS)

    @property
    def plain_name(self) -> str:
        return self.name.removesuffix(self.compression)

    @property
    def format(self) -> str:
        """The suffix before any compression's, if it is a table's; otherwise empty."""
        return _suffix(self.plain_name, FORMATS + TEXTS)

    @property
    def stem(self) -> str:
        """The name in lower case, without the suffixes of format and compression."""
        return self.plain_name.removesuffix(self.format)

    @property
    def stored_size(self) -> int:
        """In bytes, before its own compression is undone."""
        if self.member is None:
            return self.path.stat().st_size
        with zipfile.ZipFile(self.path) as archive:
            return archive.getinfo(self.member).file_size

    def read_bytes(self, limit: int = -1) -> bytes:
        """The content, or its start, decompressed in memory."""
        with self.open() as stream:
            return stream.read(limit)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """A stream of the decompressed content."""
        try:
            with ExitStack() as stack:
                stream: Any = stack.enter_context(self.path.open("rb"))
                if self.member is not None:
                    stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
                if self.compression == ".gz":
                    stream = stack.enter_context(gzip.open(stream))
                elif self.compression == ".zip":
                    members = _file_names(archive := zipfile.ZipFile(stream))
                    if len(members) != 1:
                        raise zipfile.BadZipFile(f"it should hold one file, not {len(members)}")
                    stream = stack.enter_context(archive.open(members[0]))
                yield stream
        # zipfile raises RuntimeError for a password, or a compression method that it lacks.
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"Cannot read {self}: {error}") from error


def find_file(location: Path, name: str) -> DataFile | None:
    """Find `name`, in any letter case, in a folder, in a zip in that folder, or in a zip.

    A loose file comes before a zip's member, and a plain file before a compressed one. Failing
    those, the same table in another format will do.
    """
    wanted = DataFile(Path(name))
    others = [wanted.stem + form for form in FORMATS + TEXTS]
    loose = _loose_files(location)
    if found := _pick(loose, [name.lower()]):
        return found
    members = list(_members(loose))
    return _pick(members, [name.lower()]) or _pick(loose, others) or _pick(members, others)


def find_table(location: Path, name: str) -> DataFile | None:
    """A file, or else a folder of files with its name, with or without the suffix."""
    folders = [location / name, location / Path(name).stem, location / f"{Path(name).stem}.parquet"]
    return find_file(location, name) or next((DataFile(f) for f in folders if f.is_dir()), None)


def all_files(location: Path) -> list[DataFile]:
    """Whatever `find_file` can find, the forms that it prefers first."""
    loose = _loose_files(location)
    bundles = [file for file in loose if not file.format or file.path == location]
    members = list(_members(bundles))
    loose = [file for file in loose if file.compression != ".zip" or file not in bundles]
    formats = (*FORMATS, *TEXTS, "")
    return sorted(
        loose + members,
        key=lambda file: (
            formats.index(file.format),
            file.member is not None,
            _COMPRESSIONS.index(file.compression),
        ),
    )


def _suffix(name: str, known: tuple[str, ...]) -> str:
    return suffix if (suffix := PurePosixPath(name).suffix) in known else ""


def _is_hidden(path: str) -> bool:
    # Zips made on a Mac hold a shadow of each file, and Excel leaves a lock beside an open one.
    return path.startswith("__MACOSX/") or PurePosixPath(path).name.startswith((".", "~$"))


def _loose_files(location: Path) -> list[DataFile]:
    paths = sorted(location.iterdir()) if location.is_dir() else [location]
    return [DataFile(path) for path in paths if path.is_file() and not _is_hidden(path.name)]


def _pick(files: list[DataFile], names: list[str]) -> DataFile | None:
    named: dict[str, list[DataFile]] = {}
    for file in files:
        named.setdefault(file.name, []).append(file)
    for name in names:
        for suffix in _COMPRESSIONS:
            matches = named.get(name + suffix, [])
            if len(matches) > 1:
                raise UserError(f"There is more than one {name}: {listing(matches)}. Keep one.")
            if matches:
                return matches[0]
    return None


def _members(files: list[DataFile]) -> Iterator[DataFile]:
    for file in files:
        if file.compression == ".zip":
            try:
                with zipfile.ZipFile(file.path) as archive:
                    yield from (DataFile(file.path, member) for member in _file_names(archive))
            except zipfile.BadZipFile as error:
                raise UserError(f"Cannot read {file}: {error}") from error


def _file_names(archive: zipfile.ZipFile) -> list[str]:
    members = archive.infolist()
    return [item.filename for item in members if not (item.is_dir() or _is_hidden(item.filename))]
