"""What a search over parameters is to try."""

from dataclasses import dataclass

from pipeline.errors import UserError, blaming
from pipeline.featurize.dataset import Dataset
from pipeline.models.stage import check_model
from pipeline.search.space import Space, grid_size, read_space
from pipeline.search.subject import SearchedModel
from pipeline.settings.models import ModelParams
from pipeline.settings.search import Tuning

_TRIALS, _ROUNDS = 30, 5000


@dataclass(frozen=True)
class TuningPlan:
    """It is checked before any data is read."""

    subject: SearchedModel
    space: Space
    fixed: ModelParams  # in every trial but the first, which is the current config
    trials: int

    @classmethod
    def of(cls, subject: SearchedModel, tune: Tuning) -> "TuningPlan":
        learner = subject.spec.learner
        if not (space := read_space(tune.space or learner.default_space(subject.spec))):
            raise UserError(
                f"Model {subject.name} has no default space. Give its parameters, as in "
                "'tune.space={NAME: [1, 2, 4], OTHER: {low: 0.1, high: 10.0, log: true}}'."
            )
        rounds = tune.max_rounds or (None if tune.space else _ROUNDS)
        fixed = learner.round_limit(subject.spec, rounds) if rounds else {}
        if tune.max_rounds and not fixed:
            raise UserError(f"tune.max_rounds is for boosted models, and {subject.name} is not.")
        trials = tune.trials or _TRIALS
        if tune.method == "grid":
            size = grid_size(space, tune.points)
            trials = size if tune.space and not tune.trials else min(trials, size)
        for name, values in space.items():
            with blaming(f"tune.space.{name}"):
                for value in values.points(2):
                    subject.with_params({name: value})
        return cls(subject, space, fixed, trials)

    def check(self, data: Dataset) -> None:
        """Also that the model has each parameter, which only an estimator itself can say."""
        name = self.subject.name
        check_model(name, self.subject.spec, data)
        for key, values in self.space.items():
            with blaming(f"tune.space.{key}"):
                check_model(name, self.subject.with_params({key: values.points(2)[-1]}).spec, data)
