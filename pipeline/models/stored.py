"""The models that predict test, in memory and in a run's folder. docs/members.md has the format."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from boosting.threads import thread_count
from pipeline.errors import UserError, blaming, check_choice
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import find_learner, mean, predict, predicting_splits
from pipeline.settings.models import LEARNERS

FORMAT_VERSION = 1
_INDEX = "member.json"


@dataclass(frozen=True, eq=False)
class Fitted:
    learner: str
    groups: list[str]
    # For each seed, by split: a model's file, which is decoded only to predict.
    seeds: list[dict[int, bytes]] = field(repr=False)

    def predict(self, data: Dataset, threads: int | None = None) -> np.ndarray:
        """For the test rows of `data`, on the target's own scale."""
        data, splits = data.using(self.groups), predicting_splits(data.plan)
        if any(list(files) != splits for files in self.seeds):
            raise UserError("The stored models were trained on other folds.")
        learner = find_learner(self.learner)
        threads, extras = thread_count(threads), {}
        if self.learner == "boosting":
            extras = {"margin": data.test_margin, "threads": max(1, threads // len(splits))}

        def by_split(model: Any, split: int) -> np.ndarray:
            with threadpool_limits(1, "openmp"):
                return predict(model, data.features.test.of(split), data.target, **extras)

        means = []
        with blaming("A stored model"), ThreadPoolExecutor(threads) as pool:
            for files in self.seeds:
                models = [learner.decode(content) for content in files.values()]
                with threadpool_limits(1, "blas"):
                    means.append(mean(list(pool.map(by_split, models, splits))))
        return data.restore_test(mean(means))

    def save(self, folder: Path) -> None:
        (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
        for seed, files in enumerate(self.seeds):
            for split, content in files.items():
                _path(folder, seed, split).write_bytes(content)
        index = {
            "format_version": FORMAT_VERSION,
            "learner": self.learner,
            "groups": self.groups,
            "seeds": len(self.seeds),
            "splits": list(self.seeds[0]),
        }
        (folder / _INDEX).write_text(json.dumps(index, indent=2) + "\n", "utf-8")


def load_fitted(folder: Path) -> Fitted:
    """What `Fitted.save` wrote."""
    try:
        index = json.loads(Path(folder, _INDEX).read_text("utf-8"))
        if index["format_version"] > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a later release. Upgrade Foldwise.")
        check_choice(f"{folder}: learner", learner := index["learner"], LEARNERS)
        seeds = [
            {split: _path(folder, seed, split).read_bytes() for split in index["splits"]}
            for seed in range(index["seeds"])
        ]
        return Fitted(learner, index["groups"], seeds)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder} does not hold a whole stored model: {error}") from error


def _path(folder: Path, seed: int, split: int) -> Path:
    return Path(folder, f"seed{seed:d}-split{split:d}.zip")
