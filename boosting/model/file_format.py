"""Model files: a zip of one JSON document and plain .npy arrays. See docs/models.md."""

import io
import json
import os
import tokenize
import uuid
import zipfile
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from boosting.arrays import Array
from boosting.linear import Linear
from boosting.model.checks import check_model, require
from boosting.model.data import Body, ModelData
from boosting.params import Params
from boosting.table.encoding import Schema
from boosting.trees.forest import NODE, Forest

FORMAT, VERSION = "foldwise-model", 1

_DOCUMENT = "model.json"
# The format's arrays. Spelt out, so that a change to a type in memory cannot change the files.
_NODE_FIELDS = {
    "threshold": "<f8",
    "value": "<f8",
    "gain": "<f8",
    "cover": "<f8",
    "feature": "<i4",
    "left": "<i4",
    "level_start": "<i4",
    "level_count": "<u2",
    "missing_left": "|b1",
}
_FOREST = {"levels": "<u2", "node_starts": "<i8", "level_starts": "<i8"}
_LINEAR = {"weights": "<f8", "bias": "<f8", "column_starts": "<i8", "means": "<f8"}
_TYPES = {"start": "<f8"} | _NODE_FIELDS | _FOREST | _LINEAR
# What zipfile, json and NumPy raise on nonsense, and what a document of the wrong shape causes.
_DAMAGE = (
    zipfile.BadZipFile,
    tokenize.TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def dumps(model: ModelData, extra: Mapping[str, Any] | None = None, check: bool = True) -> bytes:
    """The content of the model's file, with a small mapping that JSON can hold."""
    try:
        if check:
            check_model(model)
        document = json.dumps(_describe(model) | {"extra": dict(extra or {})}, indent=1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"This model cannot be saved: {error}") from None
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(_entry(_DOCUMENT), document)
        for name, array in _arrays(model).items():
            content = io.BytesIO()
            npy.write_array(content, np.ascontiguousarray(array, _TYPES[name]), (1, 0), False)
            archive.writestr(_entry(f"{name}.npy"), content.getvalue())
    return file.getvalue()


def loads(content: bytes, name: str, check: bool = True) -> tuple[ModelData, dict[str, Any]]:
    """The model, and the mapping that was saved with it. Errors call the content `name`."""
    try:
        require(content.startswith(b"PK"), "it is not a zip file")  # zipfile would search for one.
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = json.loads(_member(archive, _DOCUMENT))
            require(document["format"] == FORMAT, "it is of another format")
            version = document["version"]
            require(type(version) is int and version >= 1, "it has no valid version")
            if version <= VERSION:
                model = _build(document, archive)
                if check:
                    check_model(model)
                return model, dict(document["extra"])
    except _DAMAGE as error:
        flaw = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged or is not a Foldwise model: {flaw}") from None
    raise ValueError(
        f"{name} has format {version}, but this release reads up to {VERSION}. Upgrade Foldwise."
    )


def replace_file(path: str | os.PathLike[str], content: bytes) -> None:
    """The new file takes the place of the old only once it is complete."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _entry(name: str) -> zipfile.ZipInfo:
    """With a fixed date and system, and no compression, whose output differs between libraries."""
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr = 3, 0o644 << 16
    return entry


def _describe(model: ModelData) -> dict[str, Any]:
    params = {each.name: getattr(model.params, each.name) for each in fields(Params)}
    del params["obj"], params["nthread"]
    params["eval_metric"] = [name for name in params["eval_metric"] if isinstance(name, str)]
    schema = model.schema
    return {
        "format": FORMAT,
        "version": VERSION,
        "body": "forest" if isinstance(model.body, Forest) else "linear",
        "params": json.loads(json.dumps(params, sort_keys=True)),
        "names": schema.names,
        "kinds": schema.kinds,
        "levels": dict(sorted(schema.levels.items())),
        "num_round": model.num_round,
        "best_score": model.best_score,
        "evals_result": model.evals_result,
    }


def _arrays(model: ModelData) -> dict[str, Array]:
    arrays = {"start": model.start, **model.body._asdict()}
    if isinstance(model.body, Forest):
        nodes = arrays.pop("nodes")
        arrays |= {name: nodes[name] for name in _NODE_FIELDS}
    return arrays


def _build(document: dict[str, Any], archive: zipfile.ZipFile) -> ModelData:
    names, score = document["names"], document["best_score"]
    lists: list[Any] = [
        [] if names is None else names,
        document["kinds"],
        *document["levels"].values(),
    ]
    require(all(isinstance(each, list) for each in lists), "its columns are not described")
    params = Params.restore(document["params"])
    return ModelData(
        params,
        Schema(
            None if names is None else tuple(names),
            tuple(document["kinds"]),
            {int(column): levels for column, levels in document["levels"].items()},
            params.missing,
        ),
        _array(archive, "start"),
        _body(document["body"], archive),
        document["num_round"],
        {
            rows: {metric: list(map(float, curve)) for metric, curve in curves.items()}
            for rows, curves in document["evals_result"].items()
        },
        None if score is None else float(score),
    )


def _body(kind: str, archive: zipfile.ZipFile) -> Body:
    require(kind in ("forest", "linear"), "it holds an unknown kind of model")
    if kind == "linear":
        return Linear(**{name: _array(archive, name) for name in _LINEAR})
    columns = {name: _array(archive, name) for name in _NODE_FIELDS}
    nodes = np.zeros(columns["feature"].size, NODE)
    for name, column in columns.items():
        require(column.shape == nodes.shape, f"{name} has the wrong shape")
        nodes[name] = column
    return Forest(nodes, **{name: _array(archive, name) for name in _FOREST})


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    require(name in archive.namelist(), f"it lacks {name}")
    require(archive.getinfo(name).compress_type == zipfile.ZIP_STORED, f"{name} is compressed")
    return archive.read(name)


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    """Unlike `np.load`, this never allocates what a false header asks for."""
    content = io.BytesIO(_member(archive, f"{name}.npy"))
    require(npy.read_magic(content) == (1, 0), f"{name} has an unknown header")
    shape, by_columns, dtype = npy.read_array_header_1_0(content)
    require(dtype == _TYPES[name] and not by_columns, f"{name} has the wrong type")
    array = np.frombuffer(content.read(), dtype).reshape(shape)
    return array != 0 if dtype.kind == "b" else array.astype(dtype.newbyteorder("="))
