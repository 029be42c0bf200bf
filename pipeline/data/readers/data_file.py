"""A data file in any of the forms in which Kaggle serves it: compressed, archived or encoded."""

import bz2
import codecs
import gzip
import io
import logging
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from pipeline.errors import UserError

logger = logging.getLogger(__name__)

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# In order of preference, where one table is there in several forms.
FORMATS = (".csv", ".tsv", ".parquet", ".pq", ".feather", ".arrow", *WORKBOOKS, ".libsvm", ".svm")
TEXTS = (".tab", ".psv", ".asc", ".dat", ".data", ".txt")  # which may or may not be tables
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
}
COMPRESSIONS = ("", *_DECOMPRESSORS, ".zip")
TAR = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz)$")
# zipfile raises RuntimeError for a password, or a compression method that it lacks.
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
)


# One code page a script: those of one script cannot be told apart by a few names.
_ENCODINGS = ["utf_16", "utf_16_le", "utf_32", "cp1252", "cp1251", "cp932", "gb18030", "cp949"]


@dataclass(frozen=True)
class DataFile:
    """A file, or a member of a zip or tar file. Either may itself be compressed."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return str(self.path / self.member if self.member else self.path)

    @property
    def name(self) -> str:
        return (PurePosixPath(self.member) if self.member else self.path).name.lower()

    @property
    def compression(self) -> str:
        return _suffix(self.name, COMPRESSIONS)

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
    def folder(self) -> str:
        """The name of the one that it lies in; in an archive, that may be the archive."""
        inner = PurePosixPath(self.member or "").parent.name
        return inner or (self.path.name if self.member else self.path.parent.name)

    @property
    def is_tar(self) -> bool:
        return bool(TAR.search(self.path.name.lower()))

    @property
    def stored_size(self) -> int:
        """In bytes, before its own compression is undone."""
        if self.member is None:
            return self.path.stat().st_size
        return self._member_sizes()[self.member]

    def members(self) -> list["DataFile"]:
        """Empty, unless it is an archive."""
        names = self._member_sizes() if self.compression == ".zip" or self.is_tar else {}
        return [DataFile(self.path, name) for name in names]

    def read_bytes(self, limit: int = -1) -> bytes:
        """The content, or its start, decompressed in memory."""
        with self.open() as stream:
            return stream.read(limit)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """A stream of the decompressed content."""
        with self.failing_on(*_DAMAGE), ExitStack() as stack:
            stream: Any = stack.enter_context(self.path.open("rb"))
            if self.member is not None and self.is_tar:
                stream = stack.enter_context(tarfile.open(fileobj=stream)).extractfile(self.member)
            elif self.member is not None:
                stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
            if self.compression in _DECOMPRESSORS:
                stream = stack.enter_context(_DECOMPRESSORS[self.compression](stream))
            elif self.compression == ".zip":
                members = _file_names(archive := zipfile.ZipFile(stream))
                if len(members) != 1:
                    raise zipfile.BadZipFile(f"it should hold one file, not {len(members)}")
                stream = stack.enter_context(archive.open(members[0]))
            yield stream

    def error(self, problem: str, line: int | None = None, column: str | None = None) -> UserError:
        return UserError(problem, file=str(self), line=line, column=column)

    @contextmanager
    def failing_on(self, *errors: type[Exception]) -> Iterator[None]:
        """These errors of a library mean that the file is damaged."""
        try:
            yield
        except errors as error:
            raise self.error(f"it cannot be read: {error}") from error

    def _member_sizes(self) -> dict[str, int]:
        state = self.path.stat()
        with DataFile(self.path).failing_on(*_DAMAGE):
            return _read_sizes(self.path.resolve(), state.st_size, state.st_mtime_ns)


def is_hidden(path: str) -> bool:
    # Zips made on a Mac hold a shadow of each file, and Excel leaves a lock beside an open one.
    return path.startswith("__MACOSX/") or PurePosixPath(path).name.startswith((".", "~$"))


def _suffix(name: str, known: tuple[str, ...]) -> str:
    return suffix if (suffix := PurePosixPath(name).suffix) in known else ""


@lru_cache(maxsize=8)  # To list a compressed tar file is to read all of it.
def _read_sizes(path: Path, *stamp: int) -> dict[str, int]:
    if DataFile(path).is_tar:
        with tarfile.open(path) as tar:
            return {m.name: m.size for m in tar if m.isfile() and not is_hidden(m.name)}
    with zipfile.ZipFile(path) as archive:
        return {name: archive.getinfo(name).file_size for name in _file_names(archive)}


def _file_names(archive: zipfile.ZipFile) -> list[str]:
    members = archive.infolist()
    return [item.filename for item in members if not (item.is_dir() or is_hidden(item.filename))]


def as_utf8(content: bytes, file: DataFile, encoding: str | None, quiet: bool = False) -> bytes:
    """Without a BOM. What is UTF-8 already is not copied."""
    if encoding is not None:
        try:
            content = content.decode(encoding).encode()
        except (UnicodeError, LookupError) as error:
            raise file.error(f"it does not fit read.encoding: {error}") from error
    elif not _is_utf8(content):
        from charset_normalizer import from_bytes

        if (match := from_bytes(content, cp_isolation=_ENCODINGS).best()) is None:
            raise file.error("it is not text in a usual encoding. Set read.encoding.")
        if not quiet and not match.encoding.startswith("utf"):
            logger.warning("%s: read as %s. If it is not, set read.encoding.", file, match.encoding)
        content = str(match).encode()
    return content.removeprefix(codecs.BOM_UTF8)


def lines_of(content: bytes) -> Iterator[str]:
    """With their ends, of whichever kind."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", errors="replace", newline="")


def _is_utf8(content: bytes) -> bool:
    offsets = pa.array([0, len(content)]).buffers()[1]
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(content)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return b"\0" not in content[:2]  # UTF-16 of plain letters would pass.
