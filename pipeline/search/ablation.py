"""Which feature groups help, which hurt, and which cannot be told from noise."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pipeline.errors import UserError, check_choice
from pipeline.evaluation.comparison import Candidates, Difference
from pipeline.evaluation.nested_selection import held_out_score
from pipeline.evaluation.predictions import class_shares
from pipeline.evaluation.scores import Scorer
from pipeline.executors.local import Executor
from pipeline.featurize.blocks import Block, FoldColumns
from pipeline.featurize.dataset import Dataset
from pipeline.settings.features import RAW_GROUP
from pipeline.settings.search import Ablation

Groups = frozenset[str]
Validate = Callable[[Dataset, str, Executor], list[np.ndarray]]  # The text says what is trained.

# A gain needs no shuffled control if it is this many margins, and this many control effects.
_CLEAR_MARGINS, _CLEAR_CONTROLS = 2, 5


@dataclass(frozen=True)
class Effect:
    """Of adding a group to the `others`."""

    group: str
    others: Groups
    score_with: float
    score_without: float
    difference: Difference
    verdict: str
    is_artefact: bool = False  # It seemed to help, but so did its columns when shuffled.


class Control(NamedTuple):
    """A model of these groups, one of which has its rows shuffled."""

    groups: Groups
    shuffled: str


class Selection(NamedTuple):
    effects: list[Effect]
    without: list[str]  # the groups that the winning config leaves out
    rejected: list[str]  # those proposed for that, if leaving them all out scored worse


class Ablator:
    def __init__(
        self, data: Dataset, scorer: Scorer, validate: Validate, seed: int, executor: Executor
    ) -> None:
        self._executor = executor
        self._data, self._scorer, self._validate, self._seed = data, scorer, validate, seed
        self._sign = 1 if scorer.metric.maximize else -1
        self._valid: dict[Groups | Control, list[np.ndarray]] = {}
        self._candidates = Candidates[Groups | Control](scorer, self._predictions)
        self._splits: list[int] | None = None  # that it judges by; all folds
        # A group may hold nothing but hidden columns, for other groups' steps.
        self._order = [name for name, columns in data.features.groups.items() if columns]
        self.everything = frozenset(self._order)

    def select(self, settings: Ablation) -> Selection:
        tested = self._tested(settings)
        kept = self.everything - set(tested)
        if settings.method == "greedy":
            effects = self._greedy(kept, tested)
            unwanted = [each.group for each in effects if each.verdict != "helps"]
            proposals = [unwanted]
        else:
            is_drop = settings.method == "drop"
            pairs = [(name, self.everything - {name} if is_drop else kept) for name in tested]
            effects = self._effects(pairs)
            if self._splits is None:  # A control changes only what is reported.
                effects = self._checked(effects)
            unwanted = [each.group for each in reversed(effects) if each.verdict == "hurts"]
            # Groups that each hurt may still stand in for one another.
            proposals = [unwanted[:count] for count in range(len(unwanted), 0, -1)]
        without = next(filter(self._is_no_worse_without, proposals), [])
        rejected = [] if without == unwanted else unwanted
        return Selection(effects, self.in_order(without), self.in_order(rejected))

    def held_out_score(self, settings: Ablation) -> float:
        """The whole selection is made again for each fold, mostly from models already trained."""

        def choose(splits: list[int]) -> Groups:
            if not self._scorer.parts(splits):
                return self.everything
            judge = copy(self)
            judge._splits = splits
            return self.everything - set(judge.select(settings).without)

        return held_out_score(self._candidates, choose)

    def score(self, groups: Groups) -> float:
        return self._candidates.score(groups, self._splits)

    def difference(self, first: Groups, second: Groups | Control) -> Difference:
        return self._candidates.difference(first, second, self._splits)

    def in_order(self, groups: Iterable[str]) -> list[str]:
        return sorted(groups, key=self._order.index)

    def _tested(self, settings: Ablation) -> list[str]:
        for key in ("groups", "keep"):
            for name in getattr(settings, key):
                check_choice(f"ablate.{key} (a group that the model uses)", name, self._order)
        tested = set(settings.groups or self._order) - set(settings.keep)
        if settings.method == "add" and tested == self.everything and not settings.groups:
            tested -= {RAW_GROUP}  # what the others are added to
        if not tested:
            raise UserError("There is no feature group to test. Add some under `features`.")
        return self.in_order(tested)

    def _greedy(self, chosen: Groups, left: Sequence[str]) -> list[Effect]:
        """The chosen groups in order, and then what each of the rest would add to them."""
        steps: list[Effect] = []
        while left:
            effects = self._effects([(name, chosen) for name in left])
            for place, effect in enumerate(effects):
                effects[place] = effect = self._checked([effect])[0]
                if effect.verdict == "helps":
                    break
            else:
                return steps + effects
            steps.append(effect)
            chosen, left = chosen | {effect.group}, [name for name in left if name != effect.group]
        return steps

    def _effects(self, pairs: Sequence[tuple[str, Groups]]) -> list[Effect]:
        """The best first, with intervals that hold for all of them at once (Bonferroni's)."""
        compared = dict.fromkeys(
            each for name, others in pairs for each in (others | {name}, others)
        )
        self._executor.map(self._train, [g for g in compared if g and g not in self._valid])
        effects = []
        for name, others in pairs:
            difference = self.difference(others | {name}, others).among(len(pairs))
            verdict = difference.verdict(self._scorer.metric.maximize)
            scores = self.score(others | {name}), self.score(others)
            effects.append(Effect(name, others, *scores, difference, verdict))
        return sorted(effects, key=lambda effect: -self._sign * effect.difference.mean)

    def _checked(self, effects: list[Effect]) -> list[Effect]:
        """A group that helps must also beat its own columns with their rows shuffled.

        Any new column changes which others a model samples, and that alone can move the score
        by more than the luck of the rows explains. Shuffled columns have this effect and no other.
        """
        checked: list[Effect] = []
        controls: list[float] = []  # what shuffled columns did to the score
        for effect in reversed(effects):  # the smallest gain first
            mean, _, high = effect.difference
            doubt = max(_CLEAR_MARGINS * (high - mean), _CLEAR_CONTROLS * max(controls or [np.inf]))
            if effect.verdict == "helps" and abs(mean) <= doubt:
                groups = effect.others | {effect.group}
                lead = self.difference(groups, Control(groups, effect.group))
                controls.append(abs(mean - lead.mean))
                if lead.verdict(self._scorer.metric.maximize) != "helps":
                    effect = replace(effect, verdict="noise", is_artefact=True)
            checked.insert(0, effect)
        return checked

    def _is_no_worse_without(self, names: list[str]) -> bool:
        rest = self.everything - set(names)
        return bool(rest) and self._sign * (self.score(rest) - self.score(self.everything)) >= 0

    def _predictions(self, name: Groups | Control) -> list[np.ndarray]:
        if name in self._valid:
            return self._valid[name]
        if isinstance(name, Control):
            data = _shuffled(self._data.using(list(name.groups)), name.shuffled, self._seed)
            self._valid[name] = self._validate(data, f"{name.shuffled}, shuffled", self._executor)
        elif name:
            self._train(name, self._executor)
        else:
            self._valid[name] = self._guesses()
        return self._valid[name]

    def _train(self, groups: Groups, executor: Executor) -> None:
        absent = self.in_order(self.everything - groups)
        label = f"without {', '.join(absent)}" if absent else "all groups"
        if len(absent) > len(groups):
            label = f"only {', '.join(self.in_order(groups))}"
        self._valid[groups] = self._validate(self._data.using(list(groups)), label, executor)

    def _guesses(self) -> list[np.ndarray]:
        """What a model with no columns would predict."""
        data, guesses = self._data, []
        for number, fold in enumerate(data.plan.validated):
            known = data.target.take(fold.train)
            if known.prediction_shape:
                mean = class_shares(known)
            else:
                mean = np.average(known.values, weights=known.weight)
            guess = np.full((len(fold.valid), *known.prediction_shape), mean)
            guesses.append(data.restore_valid(guess, number))
        return guesses


def _shuffled(data: Dataset, group: str, seed: int) -> Dataset:
    """With the group's columns dealt out again among the rows of the models' table."""
    features = data.features
    columns = features.blocks[group].visible
    order = np.arange(len(columns.shared))
    np.random.default_rng(seed).shuffle(order[: features.n_train])
    shared, *own = (f.iloc[order].reset_index(drop=True) for f in (columns.shared, *columns.own))
    blocks = features.blocks | {group: Block(FoldColumns(shared, own))}
    return replace(data, features=replace(features, blocks=blocks))
