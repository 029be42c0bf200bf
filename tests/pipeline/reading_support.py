from pathlib import Path

from pipeline.data.readers.cells import Roles
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.read import read_tables
from pipeline.settings.reading import Reading

MAIN = Roles(ids=["id"], expected=["id"], unique=["id"])


def read_all(*contents, roles=MAIN, suffix=".csv", **options):
    """Write train and test, from text or bytes, and read them together."""
    paths = [Path(stem + suffix) for stem in ("train", "test")[: len(contents)]]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tables([DataFile(path) for path in paths], roles, Reading(**options))


def read(content, **options):
    return read_all(content, **options)[0]
