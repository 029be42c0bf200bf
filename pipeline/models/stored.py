"""The models that predict test, in memory and in a run's folder. docs/members.md has the format."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from boosting.threads import thread_count
from pipeline.errors import UserError, blaming
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import Learner
from pipeline.models.registry import find_learner
from pipeline.models.results import FittedModel, mean, predict

FORMAT_VERSION = 1
_INDEX = "member.json"


@dataclass(frozen=True, eq=False)
class StoredModel:
    learner: Learner
    groups: list[str]
    # For each seed, by split: a model's file, which is decoded only to predict.
    seeds: list[dict[int, bytes]] = field(repr=False)

    def predict(self, data: Dataset, threads: int | None = None) -> np.ndarray:
        """For the test rows of `data`, on the target's own scale."""
        data, splits = data.using(self.groups), data.predicting_splits
        if any(list(files) != splits for files in self.seeds):
            raise UserError("The stored models were trained on other folds.")
        threads = thread_count(threads)
        share = max(1, threads // len(splits))

        def by_split(model: FittedModel, split: int) -> np.ndarray:
            with threadpool_limits(1, "openmp"):
                table = data.features.test.of(split)
                return predict(model, table, data.target, data.test_margin, share)

        means = []
        with blaming("A stored model"), ThreadPoolExecutor(threads) as pool:
            for files in self.seeds:
                models = [self.learner.decode(content) for content in files.values()]
                with threadpool_limits(1, "blas"):
                    means.append(mean(list(pool.map(by_split, models, splits))))
        return data.restore_test(mean(means))

    def predict_valid(self, data: Dataset, fold: int) -> np.ndarray:
        """For the validation rows of a fold whose models are stored."""
        rows = data.plan.folds[fold].valid
        table = data.using(self.groups).features.train.of(fold).iloc[rows]
        margin = None if data.train_margin is None else data.train_margin[rows]
        models = (self.learner.decode(files[fold]) for files in self.seeds)
        seeds = [predict(model, table, data.target, margin) for model in models]
        return data.restore_valid(mean(seeds), fold)

    def files_in(self, folder: Path) -> dict[Path, bytes]:
        """Where `save` puts each model."""
        return {
            _path(folder, seed, split): content
            for seed, files in enumerate(self.seeds)
            for split, content in files.items()
        }

    def save(self, folder: Path) -> None:
        (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
        for path, content in self.files_in(folder).items():
            path.write_bytes(content)
        index = {
            "format_version": FORMAT_VERSION,
            "learner": self.learner.name,
            "groups": self.groups,
            "seeds": len(self.seeds),
            "splits": list(self.seeds[0]),
        }
        (folder / _INDEX).write_text(json.dumps(index, indent=2) + "\n", "utf-8")


def load_stored_model(folder: Path) -> StoredModel:
    """What `StoredModel.save` wrote."""
    try:
        index = json.loads(Path(folder, _INDEX).read_text("utf-8"))
        if index["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a later release. Upgrade Foldwise.")
        with blaming(str(folder)):
            learner = find_learner(index["learner"])
        seeds = [
            {split: _path(folder, seed, split).read_bytes() for split in index["splits"]}
            for seed in range(index["seeds"])
        ]
        return StoredModel(learner, index["groups"], seeds)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder} does not hold a whole stored model: {error}") from error


def _path(folder: Path, seed: int, split: int) -> Path:
    return Path(folder, f"seed{seed:d}-split{split:d}.zip")
