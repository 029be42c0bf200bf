"""Model files: a zip of one JSON document and arrays. See docs/models.md."""

import io
import json
import os
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from boosting.linear import Linear
from boosting.model.checks import check_model, require
from boosting.model.data import Body, ModelData
from boosting.model.derived_entries import derived_entries, read_derived
from boosting.model.entries import (
    array_entries,
    column_entries,
    read_arrays,
    read_columns,
    read_entry,
    zipped,
)
from boosting.model.packing import (
    COLUMNS,
    TERM_COLUMNS,
    Estimates,
    pack_forest,
    pack_terms,
    unpack_forest,
    unpack_terms,
)
from boosting.params import Params
from boosting.table.encoding import Schema
from boosting.trees.forest import NODE, Forest
from boosting.trees.linear_forest import LinearForest

FORMAT, VERSION = "foldwise-model", 2

_DOCUMENT = "model.json"
# The format's arrays. Spelt out, so that a change to a type in memory cannot change the files.
_START = {"start": "<f8"}
_LINEAR = {"weights": "<f8", "bias": "<f8", "column_starts": "<i8", "means": "<f8"}
# A forest of format 1.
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
# What the libraries raise on nonsense, and what a document of the wrong shape causes.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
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
        details, entries = _body_entries(model)
        kinds, formulas = derived_entries(model.derived)
        details |= kinds | {"extra": dict(extra or {})}
        document = json.dumps(_describe(model) | details, indent=1)
    except (TypeError, ValueError) as error:
        raise ValueError(f"This model cannot be saved: {error}") from None
    start = array_entries({"start": model.start}, _START)
    return zipped({_DOCUMENT: document.encode()} | start | entries | formulas)


def loads(content: bytes, name: str, check: bool = True) -> tuple[ModelData, dict[str, Any]]:
    """The model, and the mapping that was saved with it. Errors call the content `name`."""
    try:
        require(content.startswith(b"PK"), "it is not a zip file")  # zipfile would search for one.
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = json.loads(read_entry(archive, _DOCUMENT))
            require(document["format"] == FORMAT, "it is of another format")
            version = document["version"]
            require(type(version) is int and version >= 1, "it has no valid version")
            if version <= VERSION:
                model = _build(document, archive)
                if check:
                    check_model(model)
                return model, dict(document["extra"])
    except DAMAGE as error:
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


def _describe(model: ModelData) -> dict[str, Any]:
    params = {each.name: getattr(model.params, each.name) for each in fields(Params)}
    del params["obj"], params["nthread"]
    params["eval_metric"] = [name for name in params["eval_metric"] if isinstance(name, str)]
    schema = model.schema
    return {
        "format": FORMAT,
        "version": VERSION,
        "params": json.loads(json.dumps(params, sort_keys=True)),
        "names": schema.names,
        "kinds": schema.kinds,
        "levels": dict(sorted(schema.levels.items())),
        "num_round": model.num_round,
        "best_score": model.best_score,
        "evals_result": model.evals_result,
    }


def _body_entries(model: ModelData) -> tuple[dict[str, Any], dict[str, bytes]]:
    """After the document's keys that describe them."""
    body, kind, terms = model.body, "forest", {}
    if isinstance(body, Linear):
        return {"body": "linear"}, array_entries(body._asdict(), _LINEAR)
    if isinstance(body, LinearForest):
        terms = column_entries(pack_terms(body), TERM_COLUMNS)
        body, kind = body.forest, "linear_forest"
    columns, estimates = pack_forest(body, model.params.eta, model.params.reg_lambda)
    details = {"body": kind, "estimates": estimates._asdict()}
    return details, column_entries(columns, COLUMNS) | terms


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
        read_arrays(archive, _START)["start"],
        _body(document, archive),
        document["num_round"],
        {
            rows: {metric: list(map(float, curve)) for metric, curve in curves.items()}
            for rows, curves in document["evals_result"].items()
        },
        None if score is None else float(score),
        read_derived(document, archive),
    )


def _body(document: dict[str, Any], archive: zipfile.ZipFile) -> Body:
    kind = document["body"]
    require(kind in ("forest", "linear_forest", "linear"), "it holds an unknown kind of model")
    if kind == "linear":
        return Linear(**read_arrays(archive, _LINEAR))
    if document["version"] == 1:
        return _forest_of_format_1(archive)
    eta, l2, is_float32 = (document["estimates"][name] for name in Estimates._fields)
    estimates = Estimates(float(eta), float(l2), bool(is_float32))
    forest = unpack_forest(read_columns(archive, COLUMNS), estimates)
    return forest if kind == "forest" else unpack_terms(forest, read_columns(archive, TERM_COLUMNS))


def _forest_of_format_1(archive: zipfile.ZipFile) -> Forest:
    columns = read_arrays(archive, _NODE_FIELDS)
    nodes = np.zeros(columns["feature"].size, NODE)
    for name, column in columns.items():
        require(column.shape == nodes.shape, f"{name} has the wrong shape")
        nodes[name] = column
    return Forest(nodes, **read_arrays(archive, _FOREST))
