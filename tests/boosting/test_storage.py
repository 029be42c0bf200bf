import io
import json
import os
import pickle
import re
import time
import tracemalloc
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import boosting
from boosting import Model, storage
from boosting.model import file_format
from boosting.model.model import load
from boosting.model.packing import COLUMNS, with_rounded_statistics
from boosting.table.encoding import Schema
from boosting.table.kinds import CATEGORY
from boosting.trees.forest import LEAF, copy_nodes
from tests.boosting.sample_models import (
    coded_schema,
    forest_model,
    linear_model,
    mixed_frame,
    numeric_schema,
    random_rows,
    random_tree,
)

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zip"


@pytest.fixture
def model():
    random, schema = np.random.default_rng(0), coded_schema(3)
    return forest_model([random_tree(random, schema, 5) for _ in range(4)], schema, 2)


def read_members(path):
    def read(name, content):
        if name.endswith(".zlib"):
            dtype = np.dtype(COLUMNS[name.removesuffix(".zlib")])
            planes = np.frombuffer(zlib.decompress(content), np.uint8).reshape(dtype.itemsize, -1)
            return np.frombuffer(planes.T.tobytes(), dtype)
        return np.load(io.BytesIO(content)) if name.endswith(".npy") else json.loads(content)

    with zipfile.ZipFile(path) as archive:
        return {name: read(name, archive.read(name)) for name in archive.namelist()}


def write_members(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            with archive.open(name, "w") as file:
                if isinstance(content, bytes):
                    file.write(content)
                elif name.endswith(".zlib"):
                    numbers = np.frombuffer(content.tobytes(), np.uint8)
                    file.write(zlib.compress(numbers.reshape(-1, content.itemsize).T.tobytes()))
                elif name.endswith(".npy"):
                    np.save(file, content)
                else:
                    file.write(json.dumps(content).encode())


def members_of(model, path, version):
    """What the model's file holds in a format."""
    model.save(path)
    members = read_members(path)
    if version == file_format.VERSION:
        return members
    arrays = {"start": model.start, **model.body._asdict()}
    nodes = arrays.pop("nodes")
    arrays |= {name: nodes[name] for name in nodes.dtype.names}
    document = {"model.json": members["model.json"] | {"version": 1}}
    return document | {f"{name}.npy": array for name, array in arrays.items()}


def assert_same_trees(found, expected):
    """To the bit."""
    for name in expected.nodes.dtype.names:
        assert found.nodes[name].tobytes() == expected.nodes[name].tobytes(), name
    for ours, theirs in zip(found[1:], expected[1:], strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_refused(path, flaw=""):
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*{flaw}"):
        load(path)


@pytest.mark.parametrize(
    "params",
    [
        {"early_stopping_rounds": 1, "eta": 1.5, "monotone_constraints": {"b": 1}},
        {"objective": "multi:softprob", "eval_metric": ["mlogloss"]},
        {"booster": "dart", "rate_drop": 0.5, "seed": 2**63 - 1},
        {"num_round": 0},
        {"booster": "additive"},
        {"tree_method": "exact", "alpha": 1, "lambda": 0, "gamma": 3},
        {"objective": "reg:absoluteerror", "grow_policy": "lossguide", "max_leaves": 9},
    ],
)
def test_round_trip(params, path):
    (X, y), (other, other_y) = mixed_frame(), mixed_frame(seed=1)
    watched = [(other, np.digitize(other_y, [0, 2]))]
    model = boosting.train({"num_round": 6} | params, X, np.digitize(y, [0, 2]), eval_set=watched)
    model.save(path)
    loaded = Model.load(str(path))
    for part in "params", "schema", "num_round", "evals_result", "best_score":
        assert getattr(loaded, part) == getattr(model, part)
    assert_same_trees(loaded.body, model.body)
    assert loaded.dump() == model.dump()
    np.testing.assert_array_equal(loaded.predict(other), model.predict(other))


def test_a_loaded_model_continues(path):
    X, y = mixed_frame()
    model = boosting.train({}, X, y, num_round=2)
    model.save(path)
    first, second = (
        boosting.train({}, X, y, num_round=2, init_model=m) for m in (model, load(path))
    )
    np.testing.assert_array_equal(first.predict(X), second.predict(X))


def test_linear_round_trip(path):
    model = linear_model(coded_schema(3), "multi:softprob", 3)
    model.save(path)
    for found, expected in zip(load(path).body, model.body, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    members = read_members(path)
    for name in "weights.npy", "bias.npy", "column_starts.npy", "means.npy":
        write_members(path, members | {name: members[name][1:]})
        assert_refused(path)


def test_types_infinities_and_extra_survive(model, path):
    levels = [True, 2**70, 2.0, -np.inf, "2", "é\n\ud800"]
    schema = Schema(("a", "ü", ""), (CATEGORY, "time", "number"), {0: levels})
    nodes = model.body.nodes
    splits, odd = np.flatnonzero(nodes["feature"] != LEAF), [np.inf, -np.inf, -0.0, 5e-324]
    nodes["threshold"][splits[:4]] = odd
    for name in "value", "gain", "cover":
        nodes[name][splits[:6]] = *odd, np.nan, 1e308
    curves = {"z": {"b": [np.inf], "a": [np.nan]}, "a": {}}
    model = replace(model, schema=schema, evals_result=curves, best_score=-np.inf)
    storage.save(model, path, {"classes": ["a", 1, 2.5]})
    loaded, extra = storage.read(path)
    assert extra == {"classes": ["a", 1, 2.5]}
    assert repr((loaded.schema, loaded.evals_result)) == repr((schema, curves))
    assert loaded.best_score == -np.inf
    assert_same_trees(loaded.body, model.body)


def test_equal_models_give_equal_bytes(model, path, monkeypatch):
    model.save(path)
    first = path.read_bytes()
    nodes = copy_nodes(model.body.nodes)
    nodes.view(np.uint8).reshape(len(nodes), -1)[:, -1] = 255  # Padding.
    params = replace(model.params, nthread=3, obj=lambda y, p: (p, p), eval_metric=(max,))
    monkeypatch.setattr(time, "time", lambda: 2e9)
    start = model.start.astype(">f8")
    replace(model, params=params, start=start, body=model.body._replace(nodes=nodes)).save(path)
    assert path.read_bytes() == first
    load(path).save(path)
    assert path.read_bytes() == first


def test_a_failed_save_leaves_the_old_file(model, path, monkeypatch):
    path.write_text("old")
    with pytest.raises(ValueError, match="cannot be saved"):
        storage.save(model, path, {"classes": object()})

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.zip"):
        model.save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"


def test_foreign_newer_and_absent_files(model, path):
    with pytest.raises(FileNotFoundError):
        load(path)
    for content in b"", b'{"learner": {}}', pickle.dumps(model):
        path.write_bytes(content)
        assert_refused(path, "not a Foldwise model")
    write_members(path, {"start.npy": np.zeros(1)})
    assert_refused(path, "lacks model.json")
    model.save(path)
    members = read_members(path)
    write_members(path, members | {"start.npy": np.array([0.5, None])})
    assert_refused(path, "start has the wrong type")
    write_members(
        path, {"model.json": {"format": file_format.FORMAT, "version": file_format.VERSION + 1}}
    )
    assert_refused(path, "Upgrade")


def test_each_flaw_in_a_tree_is_named(model, path):
    members, nodes = members_of(model, path, 1), model.body.slice(0, 1).nodes
    splits = np.flatnonzero(nodes["feature"] >= 0)
    number, category = (nodes["feature"] > 0).argmax(), nodes["level_count"].argmax()
    first, count = nodes["level_start"][category], nodes["level_count"][category]
    for name, place, value, flaw in [
        ("feature", 0, 3, "names no column"),
        ("feature", 0, -2, "names no column"),
        ("feature", number, 0, "kind of its column"),
        ("feature", category, 1, "kind of its column"),
        ("left", 0, 0, "child is out of place"),
        ("left", 0, len(nodes) - 1, "child is out of place"),
        ("left", 0, nodes["left"][splits[1]], "single parent"),
        ("threshold", number, np.nan, "threshold"),
        ("level_start", category, -1, "levels are out of place"),
        ("level_count", category, 999, "levels are out of place"),
        ("levels", first, 9, "out of order"),
        ("levels", first + count - 1, 5, "level that its column lacks"),
        ("node_starts", 1, 0, "boundaries"),
        ("level_starts", 1, 999, "boundaries"),
    ]:
        changed = members[f"{name}.npy"].copy()
        changed[place] = value
        write_members(path, members | {f"{name}.npy": changed})
        assert_refused(path, flaw)
    write_members(path, members | {"start.npy": np.zeros(3)})
    assert_refused(path, "multiple of the outputs")


def test_each_flaw_in_packed_trees_is_named(model, path):
    members = members_of(model, path, 2)
    for name, value, flaw in [
        ("is_split", 0, "number of splits"),
        ("test", 999, "has no test"),
        ("feature", -1, "names no column"),
        ("feature", 3, "names no column"),
        ("threshold", np.nan, "threshold"),
        ("left", 1, "child is out of place"),  # the root itself
        ("left", 2, "single parent"),
        ("node_starts", 1, "boundaries"),
        ("levels", 9, "level that its column lacks"),
    ]:
        changed = members[f"{name}.zlib"].copy()
        changed[0] = value
        write_members(path, members | {f"{name}.zlib": changed})
        assert_refused(path, flaw)
        if name == "left":  # A pickle is checked less, but must not be walked for ever either.
            with pytest.raises(ValueError, match=flaw):
                boosting.model.unpickle(path.read_bytes(), {})
    for name in COLUMNS:
        write_members(path, members | {f"{name}.zlib": members[f"{name}.zlib"][1:]})
        assert_refused(path)
    for content in zlib.compress(bytes(7)), zlib.compress(members["gain.zlib"].tobytes())[:-1]:
        write_members(path, members | {"gain.zlib": content})
        assert_refused(path, "gain is cut short")


def test_a_small_file_cannot_unpack_into_a_huge_one(model, path):
    write_members(path, members_of(model, path, 2) | {"levels.zlib": zlib.compress(bytes(2**25))})
    tracemalloc.start()
    try:
        assert_refused(path, "more than 32 times its size")
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_a_model_that_compresses_too_well_still_opens(path):
    tree = random_tree(np.random.default_rng(0), schema := numeric_schema(1), 1)
    tree.nodes["value"], tree.nodes["cover"], tree.nodes["gain"] = 0, 0, 0
    (model := forest_model([tree] * 20_000, schema)).save(path)
    assert_same_trees(load(path).body, model.body)


def test_rounded_statistics_save_bytes_and_change_no_result(tmp_path):
    X, y = mixed_frame(3000)
    model = boosting.train({"max_depth": 9, "eta": 0.1}, X, y, num_round=30)
    rounded = replace(model, body=with_rounded_statistics(model.body))
    loaded, count = storage.loads(content := storage.dumps(rounded))[0], len(model.body.nodes)
    assert len(content) < 10 * count and len(storage.dumps(model)) < 13 * count
    assert_same_trees(loaded.body, rounded.body)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(loaded.contributions(X[:50]), model.contributions(X[:50]))
    assert loaded.importance("cover") == model.importance("cover")
    assert loaded.importance() == pytest.approx(model.importance(), rel=2**-24)
    loaded.export_xgboost(tmp_path / "loaded.json")
    model.export_xgboost(tmp_path / "model.json")
    assert (tmp_path / "loaded.json").read_bytes() == (tmp_path / "model.json").read_bytes()


@pytest.mark.parametrize("gain", [1e50, 1e-50, 1e-42])
def test_statistics_beyond_float32_are_not_rounded(model, gain):
    model.body.nodes["gain"][0] = gain
    assert_same_trees(with_rounded_statistics(model.body), model.body)


def test_damaged_bytes_never_give_another_model(model, path):
    model.save(path)
    random, content, text = np.random.default_rng(0), path.read_bytes(), model.dump()
    for length in random.integers(len(content), size=50):
        path.write_bytes(content[:length])
        assert_refused(path)
    # Half fall in the zip's directory, which has no checksum.
    for place in [*random.integers(len(content), size=300), *random.integers(-800, 0, size=300)]:
        damaged = bytearray(content)
        damaged[place] ^= random.integers(1, 256)
        path.write_bytes(damaged)
        try:
            assert load(path).dump() == text
        except ValueError as error:
            assert str(path) in str(error)


def nonsense(random, content):
    """`content`, with one part of it changed."""
    if isinstance(content, dict) and content and random.random() < 0.9:
        key = random.choice(list(content))
        return content | {key: nonsense(random, content[key])}
    if isinstance(content, np.ndarray):
        if random.random() < 0.2:
            return [content[1:], content[:0], content[None], content[0]][random.integers(4)]
        changed, extremes = content.copy(), [2**15, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
        value = np.array(random.choice([*range(-2, 13), *extremes]))
        changed[random.integers(len(content))] = value.astype(content.dtype)
        return changed
    options = [
        None,
        -1,
        0,
        7,
        1e999,
        True,
        "",
        "linear",
        [],
        [[]],
        ["number"],
        [1, 1],
        {},
        {"9": []},
    ]
    return options[random.integers(len(options))]


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_with_wrong_contents_is_refused_or_works(model, path, version):
    random, members, refused = np.random.default_rng(0), members_of(model, path, version), 0
    rows = random_rows(random, model.schema, 70)
    for name in random.choice([*members, *["model.json"] * 5], 500):
        write_members(path, members | {name: nonsense(random, members[name])})
        try:
            loaded = load(path)
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
            continue
        margins = loaded.margins(rows)
        np.testing.assert_array_equal(loaded.margins(rows[:9]), margins[:, :9])
        assert loaded.contributions(rows).shape == (70, 2, 4)
        assert loaded.dump()
    assert 150 < refused < 450


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("*.zip")), ids=lambda file: file.stem)
def test_files_of_earlier_releases_still_open(file):
    """Never rewrite a fixture. A new format adds its own."""
    expected = json.loads(file.with_suffix(".json").read_text())
    predictions = load(file).predict(pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(predictions, expected["predictions"], rtol=1e-12)


@pytest.mark.parametrize("name", ["forest", "rounded"])
def test_format_2_unpacks_to_the_very_trees_of_format_1(name):
    expected = load(FIXTURES / "forest-format-1.zip").body
    expected = with_rounded_statistics(expected) if name == "rounded" else expected
    assert_same_trees(load(FIXTURES / f"{name}-format-2.zip").body, expected)
