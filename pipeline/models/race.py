"""A preset's fixed amount of work, spent on what helps on this table.

Quick drafts on the last two folds show which feature groups hurt, and which members add nothing.
Whatever a fold loses, it loses on another fold's evidence, so no fold flatters itself.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from pipeline.cache.stage_cache import Cache
from pipeline.evaluation.comparison import Candidates
from pipeline.evaluation.scores import Scorer
from pipeline.executors.local import Executor
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import ModelSpec
from pipeline.models.params import layered
from pipeline.models.stage import validate_model

_PRUNING_SHARE = 0.2  # at most, beside the members' work
_TRIAL_WEIGHT = 0.15  # of a new member in the blend


def stopping_at(spec: ModelSpec, rounds: int | None) -> ModelSpec:
    """For `work_of`: a model that stops early is taken to do so after so many rounds."""
    limit = spec.learner.round_limit(spec, rounds) if rounds else {}
    return replace(spec, params=layered(spec.params, limit))


def work_of(spec: ModelSpec, data: Dataset) -> float:
    """Of all its splits and seeds."""
    own = data.using(spec.groups)
    fits = (spec.learner.work(spec, own, len(split.train)) for split in data.plan.splits)
    return spec.cost * spec.seeds * sum(fits)


class Race:
    def __init__(
        self,
        work: float,
        main: ModelSpec,
        data: Dataset,
        scorer: Scorer,
        stage_cache: Cache,
        executor: Executor,
        announce: Callable[[str], None],
    ) -> None:
        self.data = data
        self.left_out: dict[str, str] = {}  # Why, for each feature group or member.
        self._work, self._main, self._cache, self._executor = work, main, stage_cache, executor
        self._announce = cache(announce)
        self._probed = list(range(len(data.plan.validated)))[-2:]  # or a fold and its inner split
        self._probe = data.on_splits(self._probed)
        self._scorer = replace(scorer, plan=self._probe.plan)
        self._sign = 1 if scorer.metric.maximize else -1
        # Another repeat would validate the probed rows again.
        self._can_probe = data.plan.repeats == 1 and all(
            self._scorer.parts([judge]) for judge in self._probe.plan.tuning
        )

    def drop_harmful(self, optional: Iterable[str]) -> None:
        """Take from each split of `data` the groups without which other folds do clearly better."""
        draft, features = self._draft(self._main), self.data.features
        whole = features.select(draft.groups).width
        groups = [
            n for n in optional if n in draft.groups and 0 < features.select([n]).width < whole
        ]
        affordable = int(_PRUNING_SHARE * self._work / work_of(draft, self._probe)) - 1
        if not self._can_probe or affordable < 1:
            return

        @cache
        def without(group: str | None) -> list[np.ndarray]:
            return self._predict(replace(draft, groups=[n for n in draft.groups if n != group]))

        drafts = Candidates[str | None](self._scorer, without)
        splits = range(len(self.data.plan.splits))
        for group in groups[:affordable]:
            dropping = [self._hurts(drafts, group, self._judges(split)) for split in splits]
            if any(dropping) and (whole := whole - features.select([group]).width) > 0:
                features = features.without(group, dropping)
                self.left_out[f"features.{group}"] = f"in {sum(dropping)} of {len(splits)} splits"
        self.data = replace(self.data, features=features)

    def admit(self, members: Mapping[str, ModelSpec], rounds: int | None) -> list[str]:
        """In order, the members for which there is work, if they take the main model's `rounds`.
        If it is not enough for all, those that help neither probed fold are passed over."""
        members = self._distinct(members)
        expected = {name: stopping_at(spec, rounds) for name, spec in members.items()}
        costs = {name: work_of(spec, self.data) for name, spec in expected.items()}
        self._announce.cache_clear()
        left = self._work
        is_racing = self._can_probe and sum(cost for cost in costs.values() if cost <= left) > left
        names, blend = [], self._predict(self._draft(self._main)) if is_racing else []
        for name, spec in members.items():
            if costs[name] > left:
                continue
            if is_racing:
                left -= work_of(self._draft(expected[name]), self._probe)
                pairs = zip(blend, self._predict(self._draft(spec)), strict=True)
                mixed = [old + _TRIAL_WEIGHT * (new - old) for old, new in pairs]
                if not self._helps_any(blend, mixed):
                    self.left_out[name] = "after a draft"
                    continue
                blend = mixed
            names.append(name)
            left -= costs[name]
        return names

    def _distinct(self, members: Mapping[str, ModelSpec]) -> dict[str, ModelSpec]:
        """Two may differ only in a feature group that has no column, or in an idle parameter."""
        columns, first = self.data.features.groups, dict[str, str]()
        for name, spec in {"": self._main, **members}.items():
            first.setdefault(repr((spec.cache_key(), list(filter(columns.get, spec.groups)))), name)
        return {name: members[name] for name in first.values() if name}

    def _judges(self, split: int) -> list[int]:
        """The splits of the probe that choose for one of the run's."""
        plan = self._probe.plan
        return [n for n in plan.tuning if plan.inner is not None or self._probed[n] != split]

    def _draft(self, spec: ModelSpec) -> ModelSpec:
        return spec.learner.draft(replace(spec, seeds=1), self._probe.using(spec.groups))

    def _predict(self, draft: ModelSpec) -> list[np.ndarray]:
        self._announce("drafts")
        return validate_model(draft, self._probe, self._cache, executor=self._executor)

    def _hurts(self, drafts: Candidates[str | None], group: str, judges: list[int]) -> bool:
        gain = self._sign * (drafts.score(group, judges) - drafts.score(None, judges))
        return gain > 0 and gain > drafts.standard_error(group, None, judges)

    def _helps_any(self, old: list[np.ndarray], new: list[np.ndarray]) -> bool:
        score, judges = self._scorer.on_part, self._probe.plan.tuning
        return any(self._sign * (score((n,), new) - score((n,), old)) > 0 for n in judges)
