"""What a trained model consists of. Checks, files and exports need no more than this."""

from dataclasses import dataclass, field

from boosting.arrays import Array
from boosting.linear import Linear
from boosting.objectives.objective import Objective
from boosting.params import Params
from boosting.table.derived import Derived
from boosting.table.encoding import Schema
from boosting.trees.linear_forest import Trees

Body = Trees | Linear
Curves = dict[str, dict[str, list[float]]]  # By set of rows, then by metric: a score each round.


@dataclass(frozen=True, eq=False)
class ModelData:
    params: Params
    schema: Schema
    start: Array
    body: Body = field(repr=False)
    num_round: int
    evals_result: Curves = field(default_factory=dict, repr=False)
    best_score: float | None = None
    derived: Derived = field(default=Derived(), repr=False)

    @property
    def best_iteration(self) -> int:
        """The last round that the model holds, counted from 0."""
        return self.num_round - 1

    @property
    def objective(self) -> Objective:
        """The loss that the model was trained on."""
        return self.params.loss
