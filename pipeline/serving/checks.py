"""Holds a stored run's models, and the features of new rows, to what they were in training."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.errors import UserError, listing
from pipeline.evaluation.predictions import Predictions
from pipeline.featurize.blocks import Block, FeatureSet, FoldColumns
from pipeline.featurize.dataset import Dataset
from pipeline.models.stored import StoredModel
from pipeline.store import StoredRun
from pipeline.store.manifest import changed_keys


def check_unchanged(stored: StoredRun, data: Dataset, models: Mapping[str, StoredModel]) -> None:
    """Features that differ in their last digits, as on another machine, still pass."""
    hashes = {name: block.digest for name, block in data.features.blocks.items()}
    groups, members = changed_keys(stored.manifest["feature_hashes"], hashes), stored.members()
    has_users_code = any("." in name for name in stored.manifest["code_hashes"])
    for name, model in models.items():
        if groups and not _reproduces(model, data, members[name]):
            raise UserError(
                f"The features of {', '.join(groups)} are no longer those that the models learnt "
                "from. command=replay says what changed."
            )
        # A pickle holds an estimator's state, but its code is whatever the files now say.
        may_be_edited = not groups and has_users_code and model.learner.takes_estimator
        if may_be_edited and _reproduces(model, data, members[name]) is False:
            raise UserError(
                f"Model {name} no longer predicts as it did: its code, or something that this "
                "reads, has changed since the run."
            )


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
            "in training. Their past ends with the run's own train, whatever the new folder holds. "
            "Run again with them as test, or with a cv.horizon that reaches them."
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


def _reproduces(model: StoredModel, data: Dataset, stored: Predictions) -> bool | None:
    """On test, or else on the first fold. None where no stored prediction can be made again."""
    if len(stored.test):
        return bool(np.allclose(model.predict(data), stored.test))
    if 0 not in model.seeds[0]:
        return None
    return bool(np.allclose(model.predict_valid(data, 0), stored.valid[0], 1e-4, 1e-6))
