"""Holds the features of new rows to those that the models were trained on."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.errors import UserError, listing
from pipeline.featurize.blocks import Block, FeatureSet, FoldColumns


def conformed(features: FeatureSet, trained: FeatureSet) -> FeatureSet:
    """With the same columns and category codes, and with nothing learnt anew."""
    blocks = {
        name: _conformed(name, features.blocks[name], block, trained.n_train)
        for name, block in trained.blocks.items()
    }
    return replace(features, blocks=blocks)


def check_reach(features: FeatureSet, learnt: np.ndarray, wanted: np.ndarray) -> None:
    """The masks are of the rows furthest ahead of their origin, in train and in test."""
    then, now = features.train.of(-1)[learnt], features.test.of(-1)[wanted]
    if len(lost := then.columns[(then.notna().mean() > 0.5) & now.isna().all()]):
        raise UserError(
            f"The new rows lie too far ahead: {listing(lost, 3)} would be missing for them, unlike "
            "in training. Run again with them as test, or with a cv.horizon that reaches them."
        )


def _conformed(group: str, block: Block, trained: Block, n_train: int) -> Block:
    if missing := [name for name in trained.columns.names if name not in block.columns.names]:
        raise UserError(f"The new files do not give the features {listing(missing)} of {group}.")
    frames = [trained.columns.shared, *trained.columns.own]
    shared, *own = made = [
        _like(block.columns.of(max(number - 1, 0)), old) for number, old in enumerate(frames)
    ]
    if any(note.sees != "own row" for note in trained.notes):
        for new, old in zip(made, frames, strict=True):
            if moved := [name for name in old if not _same(new[name], old[name], n_train)]:
                raise UserError(
                    f"features.{group} learns across rows, and the new files change its values in "
                    f"train ({listing(moved, 3)}), so the models no longer fit. Run again with "
                    "these files; or, for a step of your own, mark it @features.pooled."
                )
    return replace(block, columns=FoldColumns(shared, own))


def _like(new: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    new = new[old.columns]
    for name, column in old.select_dtypes("category").items():
        labels, known = new[name].astype("category"), column.cat.categories
        new[name] = labels.cat.set_categories(known.append(labels.cat.categories.difference(known)))
    return new


def _same(new: pd.Series, old: pd.Series, n_train: int) -> bool:
    a, b = (each.cat.codes if old.dtype == "category" else each for each in (new, old))
    a, b = a.iloc[:n_train], b.iloc[:n_train]
    if b.dtype.kind not in "biuf":
        return bool(a.equals(b))
    x, y = (each.to_numpy(float, na_value=np.nan) for each in (a, b))
    return bool(np.allclose(x, y, equal_nan=True))
