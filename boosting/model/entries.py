"""The entries of a model's zip: plain arrays and compressed columns, which are read warily."""

import io
import zipfile
import zlib
from collections.abc import Mapping

import numpy as np
from numpy.lib import format as npy

from boosting.arrays import Array
from boosting.model.checks import require

# Columns may unpack to this many times their size, so that a small file cannot fill the memory.
MAX_EXPANSION = 32


def zipped(entries: Mapping[str, bytes]) -> bytes:
    """With a fixed date and system, so that equal entries give equal bytes."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in entries.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, content)
    return file.getvalue()


def read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    require(name in archive.namelist(), f"it lacks {name}")
    require(archive.getinfo(name).compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
    return archive.read(name)


def array_entries(arrays: Mapping[str, Array], types: Mapping[str, str]) -> dict[str, bytes]:
    entries = {}
    for name, dtype in types.items():
        content = io.BytesIO()
        npy.write_array(content, np.ascontiguousarray(arrays[name], dtype), (1, 0), False)
        entries[f"{name}.npy"] = content.getvalue()
    return entries


def read_arrays(archive: zipfile.ZipFile, types: Mapping[str, str]) -> dict[str, Array]:
    """Unlike `np.load`, this never allocates what a false header asks for."""
    arrays = {}
    for name, expected in types.items():
        content = io.BytesIO(read_entry(archive, f"{name}.npy"))
        require(npy.read_magic(content) == (1, 0), f"{name} has an unknown header")
        shape, by_columns, dtype = npy.read_array_header_1_0(content)
        require(dtype == expected and not by_columns, f"{name} has the wrong type")
        arrays[name] = _native(np.frombuffer(content.read(), dtype).reshape(shape))
    return arrays


def column_entries(columns: Mapping[str, Array], types: Mapping[str, str]) -> dict[str, bytes]:
    """Each holds its numbers' first bytes, then their second, and so on: like bytes, together."""
    planes = {}
    for name, dtype in types.items():
        column = np.ascontiguousarray(columns[name], dtype)
        planes[f"{name}.zlib"] = column.view(np.uint8).reshape(-1, column.itemsize).T
    entries = {name: _compressed(each, level=1) for name, each in planes.items()}
    if sum(each.size for each in planes.values()) <= MAX_EXPANSION * sum(
        map(len, entries.values())
    ):
        return entries
    return {name: _compressed(each, level=0) for name, each in planes.items()}


def read_columns(archive: zipfile.ZipFile, types: Mapping[str, str]) -> dict[str, Array]:
    entries = {name: read_entry(archive, f"{name}.zlib") for name in types}
    room, columns = MAX_EXPANSION * sum(map(len, entries.values())), {}
    for name, content in entries.items():
        planes = (stream := zlib.decompressobj()).decompress(content, room + 1)
        room, dtype = room - len(planes), np.dtype(types[name])
        require(room >= 0, f"it unpacks to more than {MAX_EXPANSION} times its size")
        require(stream.eof and len(planes) % dtype.itemsize == 0, f"{name} is cut short")
        by_number = np.stack(list(np.frombuffer(planes, np.uint8).reshape(dtype.itemsize, -1)), 1)
        columns[name] = _native(by_number.view(dtype).ravel())
    return columns


def _compressed(planes: Array, level: int) -> bytes:
    # Runs are the only repeats worth seeking, and each plane needs its own Huffman code.
    stream = zlib.compressobj(level, strategy=zlib.Z_RLE)
    blocks = [stream.compress(plane.tobytes()) + stream.flush(zlib.Z_BLOCK) for plane in planes]
    return b"".join([*blocks, stream.flush()])


def _native(array: Array) -> Array:
    return array != 0 if array.dtype.kind == "b" else array.astype(array.dtype.newbyteorder("="))
