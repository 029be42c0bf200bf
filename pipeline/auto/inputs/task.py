"""What is predicted, how it is scored, and in what form it is submitted."""

from dataclasses import replace

import pandas as pd

from boosting.metrics import Metric
from pipeline.auto.keys import ConfigBuilder
from pipeline.data.classes import in_one_spelling, scores_labels
from pipeline.data.column_names import name_key, spelling_of, words
from pipeline.data.load import FILE_COLUMN
from pipeline.data.readers.auxiliary import auxiliary_names, refuse_words
from pipeline.data.sample_columns import find_answers
from pipeline.data.sql import evaluated
from pipeline.data.tables import Tables
from pipeline.data.target import make_target, positive_class
from pipeline.errors import UserError, check_choice
from pipeline.evaluation.scores import find_metric
from pipeline.settings.competition import Competition

_TARGET_NAMES = {"target", "label", "y", "class", "outcome"}
_QUERY_NAMES = [["qid"], ["query"], ["query", "id"]]
_MOST_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 20
_FEWEST_OF_A_CLASS = 5


def choose_task(config: ConfigBuilder, tables: Tables, id_name: str) -> list[str]:
    """Returns the targets."""
    keys, train = config.competition, tables.train.copy(deep=False)
    for name, expression in (keys.columns.given or {}).items():  # The target may be one of these.
        train[name] = evaluated(f"competition.columns.{name}", train, expression)
    tables = replace(tables, train=train)
    metric = find_metric(keys.metric.given) if keys.metric.given else None
    outputs = _outputs(config, tables, id_name)
    targets = _choose_targets(config, tables, id_name, outputs)
    for name in targets:
        refuse_words(train, name, "The target")
    columns = [in_one_spelling(train[name], keys.classes.given, tables.sample) for name in targets]
    outputs = _answers(outputs, tables, targets, labels := columns[0])
    query = keys.query.given or next((name for name in train if words(name) in _QUERY_NAMES), None)
    if metric.task == "ranking" if metric else keys.query.given or query == "qid":
        task, why = "ranking", "rows are ranked within queries"
    else:
        tasks = [_task(column, outputs, metric) for column in columns]
        task, why = next((each for each in tasks if each[0] == "regression"), tasks[0])
    task = keys.task.decide(task, why)
    if task == "ranking":
        if query is None:
            raise UserError("Cannot tell which column holds the query. Set competition.query.")
        keys.query.decide(query, "by its name")
        keys.metric.decide("ndcg@10", "the default for ranking")
    elif task == "regression":
        _score_numbers(config, metric)
    else:
        _score_classes(config, labels, outputs, metric)
    return targets


def choose_positive(config: ConfigBuilder, tables: Tables, competition: Competition) -> None:
    if competition.task != "binary":
        return
    found = []
    for name in competition.targets or [competition.target]:
        labels = in_one_spelling(tables.train[name], competition.classes, tables.sample)
        classes = make_target(labels, "binary").classes
        if not isinstance(competition.classes, list):
            found.append(positive_class(classes, tables, replace(competition, target=name)))
    if why := next((each.why for each in found if each), None):
        labels = [each and each.label for each in found]
        is_shared = len(set(labels)) == 1
        why = why if is_shared else "of each target in turn"
        config.competition.positive.decide(labels[0] if is_shared else labels, why)


def _answers(
    outputs: pd.DataFrame, tables: Tables, targets: list[str], labels: pd.Series
) -> pd.DataFrame:
    """Those that take the first target."""
    if len(targets) > 1:
        return outputs[[name for name in outputs if name == spelling_of(targets[0], outputs)]]
    if outputs.shape[1] < 2:
        return outputs
    classes = list(map(str, labels.dropna().unique()[: _MOST_CLASSES + 1]))
    return outputs[find_answers(outputs, tables, targets[0], classes) or list(outputs)]


def _outputs(config: ConfigBuilder, tables: Tables, id_name: str) -> pd.DataFrame:
    """The sample's columns that are to be filled in."""
    if (sample := tables.sample) is None:
        return pd.DataFrame()
    parts = config.competition.id_parts.value or []
    keys = {spelling_of(name, sample) for name in (id_name, *parts)}
    names = [name for name in sample if name not in keys]
    if not config.competition.files.is_sample_test:
        filled = tables.test.columns[tables.test.notna().any()]
        names = [n for n in names if (spelling_of(n, tables.train) or n) not in filled] or names
    return sample[names]


def _choose_targets(
    config: ConfigBuilder, tables: Tables, id_name: str, outputs: pd.DataFrame
) -> list[str]:
    keys, train = config.competition, tables.train
    names = dict.fromkeys([keys.target.given, *(keys.targets.given or [])])
    if given := [spelling_of(name, train) or name for name in names if name is not None]:
        for name in given:
            check_choice("competition.target (a column of train)", name, train.columns)
        targets, why = given, "the first of the targets"
    else:
        named = [own for name in outputs if (own := spelling_of(name, train))]
        # The sample may hold more, such as the part of the leaderboard that a row counts for.
        if named and (len(named) == outputs.shape[1] or not set(named) & set(tables.test)):
            targets, why = named, "the sample submission names it"
        else:
            targets, why = _lone_target(config, tables, id_name, outputs)
    keys.target.decide(targets[0], why)
    if len(targets) > 1:
        keys.targets.decide(targets, "the sample has a column for each")
    return targets


def _lone_target(
    config: ConfigBuilder, tables: Tables, id_name: str, outputs: pd.DataFrame
) -> tuple[list[str], str]:
    train, test = tables.train, tables.test
    added = list(config.competition.columns.given or {})
    added += auxiliary_names(train.columns)
    added += [FILE_COLUMN] * isinstance(config.competition.files.train.value, list)
    names = [n for n in train if n != spelling_of(id_name, train) and n not in added]
    lone = [name for name in names if len(test) and (name not in test or test[name].isna().all())]
    choices = {
        "the only column that test lacks": lone,
        "the sample has a column for each of its classes": [
            name for name in lone if in_one_spelling(train[name]).nunique() == outputs.shape[1] > 1
        ],
        "by its name": [name for name in lone or names if name_key(name) in _TARGET_NAMES],
    }
    for why, found in choices.items():
        if len(found) == 1:
            return found, why
    raise config.competition.target.undecided(lone or names, "the target")


def _task(labels: pd.Series, outputs: pd.DataFrame, metric: Metric | None) -> tuple[str, str]:
    counts, is_text = labels.value_counts(), labels.dtype.kind not in "biuf"
    classes = "binary" if len(counts) == 2 else "multiclass"
    has = f"the target has {len(counts):,} different values"
    if len(counts) < 2 or (is_text and len(counts) > _MOST_CLASSES):
        raise UserError(
            f"{labels.name!r} has {len(counts):,} different values, which suits no task. "
            "Set competition.target."
        )
    if outputs.shape[1] > 1:
        return classes, f"{has}, and the sample has a column for each"
    if is_text or (metric and metric.task == "classification"):
        return classes, has
    if metric and metric.task == "regression":
        return "regression", f"{metric.stem} is a regression metric"
    if len(counts) == 2:
        return classes, has
    is_whole = (labels.dropna() % 1 == 0).all() and len(counts) <= _MOST_NUMBERED_CLASSES
    in_order = counts.sort_index()
    # Counts of events thin out into a tail, and classes seldom do.
    has_tail = len(counts) > 4 and in_order.iloc[len(counts) // 3 :].is_monotonic_decreasing
    is_offered = outputs.isin(counts.index).all(axis=None)
    if is_whole and is_offered and not has_tail and counts.min() >= _FEWEST_OF_A_CLASS:
        return classes, f"{has}, all whole; if they are quantities, set competition.task=regression"
    return "regression", f"{has}, which are numbers"


def _score_numbers(config: ConfigBuilder, metric: Metric | None) -> None:
    config.competition.metric.decide("rmse", "the default for regression; set the real one")
    if metric and metric.on_log_scale and metric.is_squared_error:
        why = f"{metric.stem} is the squared error of logarithms"
        config.competition.transform.decide("log1p", why)
    if metric and metric.task == "regression" and metric.objective:
        config.gbt.objective.decide(metric.objective, f"the loss that {metric.stem} measures")


def _score_classes(
    config: ConfigBuilder, labels: pd.Series, outputs: pd.DataFrame, metric: Metric | None
) -> None:
    keys, is_binary = config.competition, config.competition.task.value == "binary"
    is_one_column = outputs.shape[1] == 1
    shows_labels = is_one_column and (not is_binary or _shows_labels(outputs.iloc[:, 0], labels))
    wants_labels = keys.submit.given == "label" if keys.submit.given else shows_labels
    is_lone = is_binary and outputs.shape[1] < 2
    usual = "accuracy" if wants_labels else "auc" if is_lone else "logloss"
    form = "labels" if wants_labels else "probabilities"
    name = keys.metric.decide(usual, f"the default for submitting {form}; set the real one")
    # Otherwise what is submitted follows from the metric, and goes on doing so if that is changed.
    if metric and metric.judges != "decisions" and shows_labels and not keys.submit.given:
        if not is_binary:
            keys.submit.decide("label", "the sample submission has one column for all classes")
        elif (is_of_labels := scores_labels(name, 2)) is None:
            problem = f"Cannot tell whether {name} scores labels or probabilities."
            raise UserError(f"{problem} Set competition.submit to label or prediction.")
        elif is_of_labels:
            keys.submit.decide("label", f"{name} scores labels, as the sample submission shows")
    if (metric or find_metric(usual)).judges == "decisions":
        why = "early stopping uses log loss, because this metric moves in jumps"
        config.gbt.eval_metric.decide("logloss", why)


def _shows_labels(shown: pd.Series, labels: pd.Series) -> bool:
    """A column of zeros is the usual placeholder for a probability."""
    is_label = shown.dtype.kind not in "biuf" or shown.isin(labels.unique()).all()
    return bool(is_label and not (shown.nunique() == 1 and shown.isin([0, 1]).all()))
