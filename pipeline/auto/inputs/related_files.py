"""Files that belong together: train's rows and their labels, or a table's train and test parts."""

import re
from collections.abc import Collection

from pipeline.auto.inputs.folder import Folder
from pipeline.data.column_names import has_word, is_named
from pipeline.data.readers.columns import name_key

_LABEL_WORDS = {"label", "labels", "target", "targets", "y"}


def twin_of(train: str, names: Collection[str]) -> str | None:
    """The file that is named alike, but for test."""
    wanted = re.sub("train(ing)?", "test", train.lower())
    alike = (name for name in names if name.lower().replace("testing", "test") == wanted)
    return next(alike, None) if is_named(train, "train") else None


def find_labels(
    folder: Folder, names: list[str], trains: list[str], wanted: set[str]
) -> tuple[str, str | None] | None:
    """Train and its labels, where they are apart. `wanted` are the likely targets.

    If no file has one row for each label, the labels are train, and the others its side tables.
    """
    others = [name for name in names if not is_named(name, "test", "valid")]
    named = [name for name in others if has_word(name, _LABEL_WORDS)]
    trains = [name for name in trains if name not in named]
    if not named:  # As train_scores.csv is, beside train_data.csv and test_data.csv.
        paired = [name for name in trains if twin_of(name, names)]
        named = [n for n in others if paired and is_named(n, "train") and n not in paired]
        trains, named = paired, [name for name in named if wanted & folder.columns(name)]
    if not named or not trains or any(wanted & folder.columns(name) for name in trains):
        return None
    if not (holders := [name for name in named if wanted & folder.columns(name)]):
        tests = [folder.columns(name) for name in names if is_named(name, "test")]
        if tests:  # A column that only train has may be the target.
            is_bare = all(folder.columns(name) <= set().union(*tests) for name in trains)
            holders = named if is_bare else []
        else:
            holders = [name for name in named if is_named(name, "train")]
    if len(holders) != 1:
        return None
    labels = holders[0]
    fitting = [name for name in trains if _has_one_row_each(folder, name, labels)]
    if not fitting:
        return labels, None

    def rank(name: str) -> tuple[bool, int]:
        return folder.preview(name).rows == folder.preview(labels).rows, len(folder.columns(name))

    return max(fitting, key=rank), labels


def _has_one_row_each(folder: Folder, name: str, labels: str) -> bool:
    start = folder.preview(name).start
    keys = [column for column in start if name_key(column) in folder.columns(labels)]
    return not keys or not start.duplicated(keys).any()


def side_files(files: list[str]) -> dict[str, list[str]]:
    """The files of each side table, by a name without the word train where there are two."""
    twins = {name: twin for name in files if (twin := twin_of(name, files))}
    tables = {}
    for name in files:
        if name in twins:
            shared = re.sub(r"[\W_]?train(ing)?/?", "", name, flags=re.I)
            tables[name if shared in files else shared] = [name, twins[name]]
        elif name not in twins.values():
            tables[name] = [name]
    return tables
