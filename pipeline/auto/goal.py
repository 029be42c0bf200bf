"""What is predicted, how it is scored, and in what form it is submitted."""

import pandas as pd

from pipeline.auto.draft import Draft, words
from pipeline.errors import UserError, check_choice, listing
from pipeline.load import FILE_COLUMN
from pipeline.reading.columns import name_key
from pipeline.scores import find_metric
from pipeline.tables import Tables

_OF_LABELS = {"accuracy", "error", "merror", "f1", "mcc", "kappa", "qwk", "quadratic_kappa"}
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
    if len(targets) > 1:
        outputs = outputs[[n for n in outputs if name_key(n) == name_key(targets[0])]]
    family = str(metric).partition("@")[0].removesuffix("-") if metric else None
    query = draft.asked("competition.query") or next(
        (name for name in tables.train if words(name) in _QUERY_NAMES), None
    )
    if family in _OF_RANKS or (
        not metric and query in ("qid", draft.asked("competition.query", 0))
    ):
        task, why = "ranking", "rows are ranked within queries"
    else:
        tasks = [_task(tables.train[name], outputs, family) for name in targets]
        task, why = next((each for each in tasks if each[0] == "regression"), tasks[0])
    task = draft.decide("competition.task", task, why)
    labels = tables.train[targets[0]]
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


def _outputs(draft: Draft, tables: Tables, id_name: str) -> pd.DataFrame:
    """The sample's columns that are to be filled in."""
    if (sample := tables.sample) is None:
        return pd.DataFrame()
    keys = set(map(name_key, [id_name, *draft.get("competition.id_parts", [])]))
    names = [name for name in sample if name_key(name) not in keys]
    if draft.get("competition.files.test") != draft.get("competition.files.sample"):
        of_test = set(map(name_key, tables.test.columns))
        names = [name for name in names if name_key(name) not in of_test] or names
    return sample[names]


def _choose_targets(draft: Draft, tables: Tables, id_name: str, outputs: pd.DataFrame) -> list[str]:
    train = tables.train
    spelled = {name_key(name): name for name in train}
    given = [draft.asked("competition.target"), *(draft.asked("competition.targets") or [])]
    if given := [spelled.get(name_key(n), n) for n in dict.fromkeys(given) if n is not None]:
        for name in given:
            check_choice("competition.target (a column of train)", name, train.columns)
        targets, why = given, "the first of the targets"
    else:
        named = [spelled[name_key(name)] for name in outputs if name_key(name) in spelled]
        if named and len(named) == outputs.shape[1]:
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
    added += [FILE_COLUMN] * isinstance(draft.get("competition.files.train"), list)
    names = [n for n in train if name_key(n) != name_key(id_name) and n not in added]
    lone = [name for name in names if len(test) and (name not in test or test[name].isna().all())]
    choices = {
        "the only column that test lacks": lone,
        "the sample has a column for each of its classes": [
            name for name in lone if train[name].nunique() == outputs.shape[1] > 1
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
    if is_text or family in _OF_LABELS | _OF_PROBABILITIES:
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
    wants_labels, why = family in _OF_LABELS, f"as {family} needs"
    if outputs.shape[1] > 1:
        wants_labels, why = False, "the sample has a column for each class"
    elif outputs.shape[1] and not is_binary:
        wants_labels, why = True, "the sample has one column for all the classes"
    elif family not in _OF_LABELS | _OF_PROBABILITIES:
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
    if draft.decide("competition.metric", metric, why).partition("@")[0] in _OF_LABELS:
        draft.decide("gbt.eval_metric", "logloss", "a count of errors is too uneven to stop on")
