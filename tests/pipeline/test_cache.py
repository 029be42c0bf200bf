import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.cache.fingerprints import digest
from pipeline.cache.stage_cache import LARGE_BYTES, Cache
from pipeline.user_code.functions import find_function

TRAIN = pd.DataFrame({"x": [1.0, 2, 3, 4], "key": [1, 1, 2, 2], "y": [0.0, 1, 0, 1]})
SIDE = pd.DataFrame({"key": [1, 2], "value": [5, 6]})
STEPS = """
import os
from pathlib import Path
import pipeline

@pipeline.reads("scale.py", "extra.txt")
def scaled(table, name):
    from scale import FACTOR
    os.environ["CALLS"] += name
    return table[["x"]].add_prefix(name) * FACTOR * float(Path("extra.txt").read_text())
"""


def test_digests_follow_content_alone():
    frame = pd.DataFrame({"a": ["x", "yz", None], "b": pd.Categorical(["u", "v", "u"]), "c": 1.0})
    longer = pd.concat([frame[:1], frame], ignore_index=True)
    assert digest(frame) == digest(longer[1:]) == digest(pd.concat([frame[:1], frame[1:]]))
    others = [
        frame.assign(a=["xy", "z", None]),
        frame.assign(a=["x", "yz", ""]),
        frame.assign(b=pd.Categorical(["t", "v", "t"])),
        frame.assign(c=1),
        frame.assign(c=pd.array([1, 1, None], "Int64")),
        frame.rename(columns={"c": "d"}),
        frame[::-1],
        frame[:0],
        [[1], 2],
        [1, [2]],
        np.zeros((2, 3)),
        np.zeros((3, 2)),
    ]
    assert len({digest(value) for value in (frame, *others)}) == 1 + len(others)


def test_a_damaged_entry_is_computed_again(workdir, caplog):
    cache = Cache(workdir, 1e6)
    assert cache.get("stage", "key", lambda: "first") == "first"
    assert cache.get("stage", "key", pytest.fail) == "first"
    (entry,) = workdir.iterdir()
    for damaged in (b"", entry.read_bytes().replace(b"first", b"worst")):
        entry.write_bytes(damaged)
        assert cache.get("stage", "key", lambda: "again") == "again"
    assert "is damaged" in caplog.text


def test_the_entries_used_longest_ago_make_room_and_other_files_stay(workdir):
    cache = Cache(workdir, 2_500)
    (workdir / "notes.txt").write_bytes(bytes(5_000))
    for age, key in enumerate("ab"):
        cache.get(key, key, lambda: bytes(1_000))
        os.utime(next(workdir.glob(f"{key}-*")), (age, age))
    cache.get("a", "a", pytest.fail)
    cache.get("c", "c", lambda: bytes(1_000))
    cache.get("d", "d", lambda: bytes(9_000))
    assert sorted(path.name[0] for path in workdir.iterdir()) == ["a", "c", "n"]


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def handed_over(workdir, *names):
    """A cache whose one result has a large file, which now lies in these files."""
    cache, content = Cache(workdir / "cache", 1e7), os.urandom(LARGE_BYTES)
    cache.get("model", "key", lambda: {"file": content})
    assert size_of(cache.folder) > LARGE_BYTES
    assert cache.get("model", "key", pytest.fail) == {"file": content}
    for name in names:
        (workdir / name).write_bytes(content)
        cache.hand_over(workdir / name, content)
    assert size_of(cache.folder) < 1000
    return cache, content


@pytest.mark.parametrize(
    "change",
    [
        Path.unlink,
        lambda file: file.rename(file.with_suffix(".moved")),
        lambda file: file.write_bytes(file.read_bytes()[::-1]),
    ],
)
def test_a_handed_over_file_serves_while_any_copy_is_unchanged(workdir, change):
    cache, content = handed_over(workdir, "a", "b")
    for name in "ba":
        assert cache.get("model", "key", pytest.fail) == {"file": content}
        change(workdir / name)
    assert cache.get("model", "key", lambda: {"again": content}) == {"again": content}
    assert cache.get("model", "key", pytest.fail) == {"again": content}


def test_handed_over_files_move_along_with_their_cache(workdir):
    (workdir / "runs").mkdir()
    _, content = handed_over(workdir / "runs", "a")
    moved = (workdir / "runs").rename(workdir / "moved")
    assert Cache(moved / "cache", 1e7).get("model", "key", pytest.fail) == {"file": content}


def test_nothing_done_to_the_cache_reaches_a_handed_over_file(workdir):
    cache, content = handed_over(workdir, "a")
    next(cache.folder.glob("file-*")).write_bytes(b"edited")
    assert cache.get("model", "key", lambda: {"again": content}) == {"again": content}
    cache.hand_over(workdir / "a", content)
    Cache(cache.folder, 1050).get("other", "key", lambda: bytes(1000))
    assert [path.name[:5] for path in cache.folder.iterdir()] == ["other"]
    assert (workdir / "a").read_bytes() == content


def test_a_cache_that_cannot_be_written_stops_nothing(workdir, caplog):
    (workdir / "file").touch()
    assert Cache(workdir / "file", 1e6).get("stage", "key", lambda: 1) == 1
    assert "could not be cached" in caplog.text


def test_only_what_changed_is_computed_again(toy, monkeypatch):
    files = {"mine.py": STEPS, "scale.py": "FACTOR = 2", "extra.txt": "1"}
    for name, text in files.items():
        Path(name).write_text(text)
    monkeypatch.setattr("sys.path", [*sys.path])
    groups = {name: {"step": "mine.py:scaled", "args": {"name": name}} for name in "abc"}
    groups["b"]["needs"] = "joined"
    groups = {"joined": {"step": "lookup", "args": {"source": "side", "by": "key"}}} | groups

    def calls(train=TRAIN, side=SIDE, **keys):
        monkeypatch.setenv("CALLS", "")
        toy(train, None, {"side": side}, tables={"side": {}}, features=groups, **keys).dataset(
            "abc"
        )
        return os.environ["CALLS"]

    assert calls() == "abc"
    assert calls() == calls(seed=1) == calls(TRAIN.assign(y=2.0)) == ""
    assert calls(side=SIDE.assign(value=7)) == "b"
    groups["c"]["args"]["name"] = "d"
    assert calls() == "d"
    assert calls(TRAIN.assign(x=0.0)) == calls(cache_gb=0) == "abd"
    for name, text in files.items():
        Path(name).write_text(text + "\n")
        assert calls() == "abd"
    Path("scale.py").write_text("FACTOR = 100")
    columns = toy(TRAIN, features={"a": groups["a"]}).dataset("a").features.train.shared
    assert list(columns["ax"]) == [100, 200, 300, 400]


def test_learnt_columns_follow_the_labels_and_the_folds(toy):
    train = pd.DataFrame({"key": np.arange(60) % 3, "y": np.arange(60.0)})
    groups = {"a": {"step": "target_encode", "args": {"columns": "key"}}}

    def encoded(table, **keys):
        return digest(toy(table, features=groups, **keys).dataset("a").features.train)

    cases = [(train, {}), (train.assign(y=-train["y"]), {}), (train, {"seed": 1})]
    cached = [encoded(table, **keys) for table, keys in cases]
    assert cached == [encoded(table, cache_gb=0, **keys) for table, keys in cases]
    assert len(set(cached)) == 3


MADE_ELSEWHERE = """
from dataclasses import dataclass
from functools import partial
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import FunctionTransformer
import features
from maker import make

class Times(BaseEstimator, TransformerMixin):
    def fit(self, X): return self
    def transform(self, X): return X * {0}

@dataclass
class Called:
    def __call__(self, table): return table[["x"]].add_prefix("z") * {0}

bound = partial(features.derive, columns=dict(z="x * {0}"))
closure, called, instance = make({0}), Called(), FunctionTransformer(lambda X: X * {0})
"""


@pytest.mark.parametrize("module", ["edited.py:", "edited."])
@pytest.mark.parametrize("name", ["bound", "closure", "called", "Times", "instance"])
def test_an_edit_is_seen_whatever_kind_of_object_the_config_names(toy, monkeypatch, module, name):
    monkeypatch.syspath_prepend(Path.cwd())
    for loaded in ("edited", "maker"):
        monkeypatch.delitem(sys.modules, loaded, raising=False)
    Path("maker.py").write_text("make = lambda k: lambda t: t[['x']].add_prefix('z') * k")
    step = {"step": module + name}
    if name in ("Times", "instance"):
        step = {"step": "transform", "args": {"transformer": module + name, "columns": ["x"]}}
    for factor in (2, 3):
        Path("edited.py").write_text(MADE_ELSEWHERE.format(factor))
        os.utime("edited.py", (2**32, 2**32))  # as when both edits fall in one second
        made = toy(TRAIN, features={"a": step}).dataset("a").features.train.shared
        assert list(made.iloc[:, 0]) == list(TRAIN["x"] * factor)


def test_two_partials_of_one_function_have_two_keys(monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    code = "from functools import partial\nfrom pipeline import reads\n"
    Path("two.py").write_text(code + "a, b = (reads()(partial(pow, n)) for n in (2, 3))")
    a, again, b = (digest(find_function("key", f"two.py:{name}")) for name in "aab")
    assert a == again != b
