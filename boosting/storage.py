"""Model files that also hold a small mapping of your own. See docs/models.md."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from boosting.model import file_format
from boosting.model.file_format import dumps
from boosting.model.model import FilePath, Model

__all__ = ["dumps", "loads", "read", "save"]


def save(model: Model, path: FilePath, extra: Mapping[str, Any] | None = None) -> None:
    """Write a model's file. Equal models give equal bytes.

    Args:
        model: The model. Functions given as its objective or metric are left out.
        path: The file, which is replaced only once the new one is complete.
        extra: A small mapping that JSON can hold.
    """
    file_format.replace_file(path, dumps(model, extra))


def read(path: FilePath) -> tuple[Model, dict[str, Any]]:
    """The model in a file, and the mapping that was saved with it.

    Args:
        path: A file that `save` or `Model.save` wrote.

    Raises:
        ValueError: If the file is damaged, foreign, or of a newer format.
    """
    return loads(Path(path).read_bytes(), str(path))


def loads(content: bytes, name: str = "This") -> tuple[Model, dict[str, Any]]:
    """As `read`, for the bytes that `dumps` gives. Errors call them `name`."""
    data, extra = file_format.loads(content, name)
    return Model(**vars(data)), extra
