"""Finds a competition's files in the forms in which Kaggle serves them."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pipeline.errors import UserError, listing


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

    def read_bytes(self) -> bytes:
        """The content, decompressed in memory."""
        try:
            if self.member is None:
                return _decompress(self.name, self.path.read_bytes())
            with zipfile.ZipFile(self.path) as archive:
                return _decompress(self.name, archive.read(self.member))
        # zipfile raises RuntimeError for a password, or a compression method that it lacks.
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"Cannot read {self}: {error}") from error


def find_file(location: Path, name: str) -> DataFile | None:
    """Find `name`, in any letter case, in a folder, in a zip in that folder, or in a zip.

    A loose file comes before a zip's member, and a plain file before a compressed one.
    """
    files = sorted(location.iterdir()) if location.is_dir() else [location]
    files = [path for path in files if path.is_file() and not path.name.startswith(".")]
    return _pick([DataFile(path) for path in files], name) or _pick(list(_members(files)), name)


def _pick(sources: list[DataFile], name: str) -> DataFile | None:
    for suffix in ("", ".gz", ".zip"):
        matches = [source for source in sources if source.name == name.lower() + suffix]
        if len(matches) > 1:
            raise UserError(f"There is more than one {name}: {listing(matches)}. Keep one.")
        if matches:
            return matches[0]
    return None


def _members(files: list[Path]) -> Iterator[DataFile]:
    for path in files:
        if path.suffix.lower() == ".zip":
            try:
                with zipfile.ZipFile(path) as archive:
                    yield from (DataFile(path, member) for member in _file_names(archive))
            except zipfile.BadZipFile as error:
                raise UserError(f"Cannot read {path}: {error}") from error


def _decompress(name: str, content: bytes) -> bytes:
    if name.endswith(".gz"):
        return gzip.decompress(content)
    if name.endswith(".zip"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = _file_names(archive)
            if len(members) != 1:
                raise zipfile.BadZipFile(f"it should hold one file, and holds {len(members)}")
            return archive.read(members[0])
    return content


def _file_names(archive: zipfile.ZipFile) -> list[str]:
    # Zips made on a Mac hold a shadow of each file under __MACOSX.
    return [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not member.filename.startswith("__MACOSX/")
    ]
