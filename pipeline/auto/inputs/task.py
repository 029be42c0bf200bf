"""What is predicted, how it is scored, and in what form it is submitted."""

from dataclasses import replace

import pandas as pd

from pipeline.auto.decisions import Draft
from pipeline.data.classes import in_one_spelling
from pipeline.data.column_names import words
from pipeline.data.load import FILE_COLUMN
from pipeline.data.readers.columns import name_key, spelling_of
from pipeline.data.readers.companions import companions, refuse_words
from pipeline.data.sample_columns import find_answers
from pipeline.data.tables import Tables
from pipeline.data.target import make_target, positive_class
from pipeline.errors import UserError, check_choice, listing
from pipeline.evaluation.metric_kinds import metric_kind
from pipeline.evaluation.scores import find_metric
from pipeline.settings.competition import Competition

_OF_PROBABILITIES = {"logloss", "mlogloss", "auc", "aucpr"}
_OF_RANKS = {"ndcg", "ndcg_linear", "map"}
_TARGET_NAMES = {"target", "label", "y", "class", "outcome"}
_QUERY_NAMES = [["qid"], ["query"], ["query", "id"]]
_MOST_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 20
_FEWEST_OF_A_CLASS = 5


def choose_goal(draft: Draft, tables: Tables, id_name: str) -> list[str]:
    """Returns the targets."""
    if metric := draft.asked("competition.metric"):
        find_metric(metric)
    outputs = _outputs(draft, tables, id_name)
    targets = _choose_targets(draft, tables, id_name, outputs)
    for name in targets:
        refuse_words(tables.train, name, "The target")
    classes = draft.asked("competition.classes")
    columns = [in_one_spelling(tables.train[name], classes, tables.sample) for name in targets]
    outputs = _answers(outputs, tables, targets, labels := columns[0])
    family = str(metric).partition("@")[0].removesuffix("-") if metric else None
    query = draft.asked("competition.query") or next(
        (name for name in tables.train if words(name) in _QUERY_NAMES), None
    )
    if family in _OF_RANKS or (
        not metric and query in ("qid", draft.asked("competition.query", 0))
    ):
        task, why = "ranking", "rows are ranked within queries"
    else:
        tasks = [_task(column, outputs, family) for column in columns]
        task, why = next((each for each in tasks if each[0] == "regression"), tasks[0])
    task = draft.decide("competition.task", task, why)
    if task == "ranking":
        if query is None:
            raise UserError("Cannot tell which column holds the query. Set competition.query.")
        draft.decide("competition.query", query, "by its name")
        draft.decide("competition.metric", "ndcg@10", "the usual one for ranking")
    elif task == "regression":
        _score_amounts(draft, family)
    else:
        _score_classes(draft, labels, outputs, family)
    return targets


def choose_positive(draft: Draft, tables: Tables, competition: Competition) -> None:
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
        draft.decide("competition.positive", labels[0] if is_shared else labels, why)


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


def _outputs(draft: Draft, tables: Tables, id_name: str) -> pd.DataFrame:
    """The sample's columns that are to be filled in."""
    if (sample := tables.sample) is None:
        return pd.DataFrame()
    keys = {spelling_of(name, sample) for name in (id_name, *draft.get("competition.id_parts", []))}
    names = [name for name in sample if name not in keys]
    if draft.get("competition.files.test") != draft.get("competition.files.sample"):
        filled = tables.test.columns[tables.test.notna().any()]
        names = [n for n in names if (spelling_of(n, tables.train) or n) not in filled] or names
    return sample[names]


def _choose_targets(draft: Draft, tables: Tables, id_name: str, outputs: pd.DataFrame) -> list[str]:
    train = tables.train
    given = [draft.asked("competition.target"), *(draft.asked("competition.targets") or [])]
    if given := [spelling_of(n, train) or n for n in dict.fromkeys(given) if n is not None]:
        for name in given:
            check_choice("competition.target (a column of train)", name, train.columns)
        targets, why = given, "the first of the targets"
    else:
        named = [own for name in outputs if (own := spelling_of(name, train))]
        # The sample may hold more, such as the part of the leaderboard that a row counts for.
        if named and (len(named) == outputs.shape[1] or not set(named) & set(tables.test)):
            targets, why = named, "the sample names it"
        else:
            targets, why = _lone_target(draft, tables, id_name, outputs)
    draft.decide("competition.target", targets[0], why)
    if len(targets) > 1:
        draft.decide("competition.targets", targets, "the sample has a column for each")
    return targets


def _lone_target(
    draft: Draft, tables: Tables, id_name: str, outputs: pd.DataFrame
) -> tuple[list[str], str]:
    train, test = tables.train, tables.test
    added = list(draft.asked("competition.columns") or {})
    added += companions(train.columns)
    added += [FILE_COLUMN] * isinstance(draft.get("competition.files.train"), list)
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
    raise UserError(
        f"Cannot tell which of {listing(lone or names)} is the target. Set competition.target."
    )


def _task(labels: pd.Series, outputs: pd.DataFrame, family: str | None) -> tuple[str, str]:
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
    if is_text or _scores_classes(family):
        return classes, has
    if family is not None and "." not in family:  # A name with a dot is the user's function.
        return "regression", f"{family} scores amounts"
    if len(counts) == 2:
        return classes, has
    is_whole = (labels.dropna() % 1 == 0).all() and len(counts) <= _MOST_NUMBERED_CLASSES
    in_order = counts.sort_index()
    # Counts of events thin out into a tail, and classes seldom do.
    has_tail = len(counts) > 4 and in_order.iloc[len(counts) // 3 :].is_monotonic_decreasing
    is_offered = outputs.isin(counts.index).all(axis=None)
    if is_whole and is_offered and not has_tail and counts.min() >= _FEWEST_OF_A_CLASS:
        return classes, f"{has}, all whole; for amounts, set competition.task=regression"
    return "regression", f"{has}, which are numbers"


def _scores_labels(metric: str | None) -> bool:
    return metric_kind(metric or "") == "decision"


def _scores_classes(family: str | None) -> bool:
    return _scores_labels(family) or family in _OF_PROBABILITIES


def _score_amounts(draft: Draft, family: str | None) -> None:
    draft.decide("competition.metric", "rmse", "the usual one for amounts; set the real one")
    if family == "rmsle":
        draft.decide("competition.transform", "log1p", "rmsle is the squared error of logarithms")
    if family == "mae":
        draft.decide("gbt.objective", "reg:absoluteerror", "the loss that mae measures")


def _score_classes(
    draft: Draft, labels: pd.Series, outputs: pd.DataFrame, family: str | None
) -> None:
    is_binary = draft.get("competition.task") == "binary"
    wants_labels, why = _scores_labels(family), f"as {family} needs"
    if outputs.shape[1] > 1:
        why = why if wants_labels else "the sample has a column for each class"
    elif outputs.shape[1] and not is_binary:
        wants_labels, why = True, "the sample has one column for all the classes"
    elif not _scores_classes(family):
        why = "a probability, as no sample shows labels"
        if outputs.shape[1]:
            # A column of zeros is the usual placeholder for a probability.
            shown = outputs.iloc[:, 0]
            is_placeholder = shown.nunique() == 1 and shown.isin([0, 1]).all()
            is_label = shown.dtype.kind not in "biuf" or shown.isin(labels.unique()).all()
            if wants_labels := is_label and not is_placeholder:
                why = "the sample holds the target's labels"
    form = draft.decide("competition.submit", "label" if wants_labels else "prediction", why)
    is_lone = is_binary and outputs.shape[1] < 2
    metric = "accuracy" if form == "label" else "auc" if is_lone else "logloss"
    why = "the usual one for this layout; set the real one"
    if _scores_labels(draft.decide("competition.metric", metric, why)):
        draft.decide("gbt.eval_metric", "logloss", "a count of errors is too uneven to stop on")
