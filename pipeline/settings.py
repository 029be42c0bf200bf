"""The typed settings of a run. The values are in conf/, and docs/pipeline.md explains them."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.errors import UserError, check_choice


@dataclass
class Files:
    train: str = "train.csv"
    test: str = "test.csv"
    sample: str | None = "sample_submission.csv"


@dataclass
class Competition:
    name: str
    task: str
    target: str
    id: str
    metric: str
    time: str | None = None
    weight: str | None = None
    query: str | None = None
    base_margin: Any = None  # a column, or a list with one for each class
    drop: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    files: Files = field(default_factory=Files)
    kaggle: str | None = None
    loader: str | None = None
    synthetic: str | None = None

    def __post_init__(self) -> None:
        tasks = ["binary", "multiclass", "regression", "ranking"]
        check_choice("competition.task", self.task, tasks)
        if self.task == "ranking" and self.query is None:
            raise UserError("Ranking needs competition.query, the column of each row's query.")
        if self.target in (self.weight, self.query, *self.margin_columns):
            raise UserError("The target cannot also be the weight, the query or the base margin.")

    @property
    def margin_columns(self) -> list[str]:
        names = self.base_margin if isinstance(self.base_margin, list) else [self.base_margin]
        return [str(name) for name in names if name is not None]

    @property
    def train_columns(self) -> list[tuple[str, str]]:
        """The (key, column) pairs that the config names and train must have."""
        single = [(key, getattr(self, key)) for key in ("target", "time", "weight", "query")]
        return [
            *((key, name) for key, name in single if name is not None),
            *(("base_margin", name) for name in self.margin_columns),
            *(("drop", name) for name in self.drop),
            *(("categorical", name) for name in self.categorical),
        ]


@dataclass
class Validation:
    scheme: str
    n_folds: int
    period: str | None = None

    def __post_init__(self) -> None:
        check_choice("cv.scheme", self.scheme, ["plain", "stratified", "group", "forward"])
        fewest = 1 if self.scheme == "forward" else 2
        if self.n_folds < fewest:
            raise UserError(f"cv.n_folds must be at least {fewest}, not {self.n_folds}.")


@dataclass
class FeatureGroup:
    step: str
    args: dict[str, Any] = field(default_factory=dict)


@dataclass
class Model:
    learner: str = "boosting"
    params: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("A model's learner", self.learner, ["boosting", "decision_tree"])


@dataclass
class Blend:
    method: str

    def __post_init__(self) -> None:
        check_choice("blend.method", self.method, ["mean"])


@dataclass
class Settings:
    competition: Competition
    data: str
    data_dir: str | None
    output_dir: str | None
    seed: int
    n_jobs: int
    cv: Validation
    blend: Blend
    features: dict[str, FeatureGroup] = field(default_factory=dict)
    model: dict[str, Model] = field(default_factory=dict)
    gbt: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_choice("data", self.data, ["real", "synthetic"])
        if self.is_synthetic and self.competition.synthetic is None:
            raise UserError(f"{self.competition.name} has no synthetic stand-in.")
        if not 0 <= self.seed < 2**32:
            raise UserError(f"seed must be between 0 and {2**32 - 1}, not {self.seed}.")
        if self.n_jobs < 1 and self.n_jobs != -1:
            raise UserError(f"n_jobs must be positive, or -1 for all cores, not {self.n_jobs}.")
        if not self.model:
            raise UserError("There is no model to train. Try model=gbt.")

    @property
    def is_synthetic(self) -> bool:
        return self.data == "synthetic"
