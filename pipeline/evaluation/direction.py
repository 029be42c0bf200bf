"""Whether a higher score is better. It is settled once, before anything is trained."""

from dataclasses import replace

from boosting.metrics import Metric, get_metric
from boosting.metrics.direction import ideal_predictions, maximize_by_trial
from pipeline.data.target import Target
from pipeline.errors import UserError
from pipeline.settings import Settings


def settle_direction(metric: Metric, settings: Settings, target: Target) -> Metric:
    """The competition's metric, pointing as it does by name, as the user says, or by trial."""
    given, name = settings.competition.maximize, settings.competition.metric
    if metric.is_built_in:
        check_direction("competition.maximize", given, name, metric.maximize)
        return metric
    if given is None:
        given = direction_by_trial(metric, target)
    if given is None and stops_on(settings.gbt, name):
        given = settings.gbt.get("maximize")
    if given is None:
        raise UserError(
            f"Cannot tell whether a higher {name} is better, since right predictions score "
            "neither above wrong ones nor below. Set competition.maximize to true or false."
        )
    return replace(metric, maximize=bool(given))


def directed(settings: Settings, metric: Metric) -> Settings:
    """To choose models from, so that they stop early in the direction that was settled."""
    return replace(settings, competition=replace(settings.competition, maximize=metric.maximize))


def direction_by_trial(metric: Metric, target: Target) -> bool | None:
    """Failing that, the direction that it comes with, as scikit-learn's metrics do."""
    ideal = ideal_predictions(target.values, *target.prediction_shape)
    found = maximize_by_trial(metric, target.values, ideal, target.weight)
    is_known = metric.maximize or get_metric(metric.function).has_direction
    return metric.maximize if found is None and is_known else found


def check_direction(key: str, given: bool | None, name: str, maximize: bool) -> None:
    if given is not None and given != maximize:
        raise UserError(
            f"{key}={str(given).lower()}, but a {'higher' if maximize else 'lower'} {name} is "
            "better. Remove that key. Only competition.maximize turns a metric, and only your own."
        )


def stops_on(params: dict[str, object], name: str) -> bool:
    """Whether this is the metric that decides the early stopping of a boosted model."""
    metrics = params.get("eval_metric")
    return (metrics[-1:] if isinstance(metrics, list) else [metrics]) == [name]
