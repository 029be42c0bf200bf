"""The file of one fitted model: a zip of .npy arrays, one of which holds a JSON document."""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np


def pack(document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    everything: dict[str, Any] = {"document": as_array(json.dumps(document).encode()), **arrays}
    np.savez(file := io.BytesIO(), **everything)
    return file.getvalue()


def unpack(content: bytes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with np.load(io.BytesIO(content)) as archive:
            arrays = dict(archive)
        return json.loads(arrays.pop("document").tobytes()), arrays
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise ValueError(f"its file is damaged: {error}") from error


def as_array(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.uint8)
