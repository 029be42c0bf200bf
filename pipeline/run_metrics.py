"""What a run's metrics.json holds."""

from typing import NotRequired, Required, TypedDict


class CVScores(TypedDict):
    cv_score: float  # the mean of the folds' scores
    fold_scores: list[float]
    spread: float  # their standard deviation
    pooled_score: float  # of all validated rows at once
    test_score: NotRequired[float]  # where the test labels are known


class ModelDetails(CVScores):
    seconds: NotRequired[float]
    rounds: NotRequired[int | None]
    borrowed: bool  # from a stored run, and so without seconds or rounds


class BlendDetails(TypedDict):
    method: str
    weights: dict[str, float]
    threshold: float | None


class StepDetails(TypedDict):
    group: str
    step: str
    source: str | None
    sees: str
    columns: int
    match_rate: float | None  # the share of train's rows that its join matched
    test_match_rate: NotRequired[float | None]


class RunMetrics(TypedDict, total=False):
    """The keys that are not required are lacking in older runs, or beside several targets."""

    competition: Required[str]
    data: Required[str]
    metric: Required[str]
    maximize: bool
    cv_score: Required[float]  # These five are the `CVScores` of the final prediction.
    fold_scores: Required[list[float]]
    spread: float
    pooled_score: float
    test_score: float
    n_folds: int
    scored_folds: list[list[int]]  # the folds behind each of `fold_scores`
    fold_mismatches: list[str]
    naive_score: float
    seconds: float
    models: Required[dict[str, float]]  # each model's CV score
    model_details: dict[str, ModelDetails]
    blend: BlendDetails
    left_out: dict[str, str]  # when a preset dropped each of these models or feature groups
    feature_steps: list[StepDetails]
    timings: dict[str, float]  # by stage
    targets: dict[str, float]  # each target's CV score, where there are several
