"""Turns a text file's bytes into UTF-8, and that into numbered lines."""

import codecs
import io
import logging
from collections.abc import Iterator

import pyarrow as pa

from pipeline.data.readers.data_file import DataFile

logger = logging.getLogger(__name__)

# One code page a script: those of one script cannot be told apart by a few names.
_ENCODINGS = ["utf_16", "utf_16_le", "utf_32", "cp1252", "cp1251", "cp932", "gb18030", "cp949"]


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


def reread(file: DataFile, encoding: str | None) -> bytes:
    """For a message that needs a line's number; cheaper than holding every file until then."""
    return as_utf8(file.read_bytes(), file, encoding, quiet=True)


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
