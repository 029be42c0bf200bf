"""Columns that models do not get. A step is shown one only if it names it, in args or in code."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

from pipeline.data.readers.companions import companions
from pipeline.featurize.calls import StepCall
from pipeline.featurize.main_rows import ORIGIN
from pipeline.featurize.usage import Mentions, texts_in
from pipeline.settings.competition import Competition

Result = TypeVar("Result")
MadeFrom = Mapping[str, frozenset[str]]

# Arguments of the built-in steps that hold no column, though a word in them may be one's name.
_OPTIONS = {"source", "through", "prefix", "statistic", "parts", "order", "space", "metric"}
_OPTIONS |= {"windows", "half_lives", "transformer"}


def kept_from_models(competition: Competition) -> set[str]:
    # Test times lie beyond the training range, so the time column serves only folds and steps.
    return {*competition.drop, *filter(None, (competition.time, competition.query)), ORIGIN}


def unnamed_columns(
    call: StepCall, competition: Competition, columns: Collection[str], made_from: MadeFrom
) -> list[str]:
    """Those that this step may not see. `columns` are all that its arguments could mean."""
    # A user's function may go by the row's time or query without asking, as in `table.get`.
    guarded = kept_from_models(competition) if call.step.is_built_in else set(competition.drop)
    guarded |= {name for name, roots in made_from.items() if not roots <= set(call.step.uses)}
    texts = list(_naming_texts(call))
    in_expressions = Mentions([text for text in texts if text not in columns])
    named = {*texts, *call.step.uses}
    unnamed = {name for name in guarded - named if not in_expressions(name)}
    return sorted(unnamed | companions(unnamed).intersection(columns) - named)


def dropped_inputs(
    call: StepCall, competition: Competition, unnamed: list[str], made_from: MadeFrom
) -> frozenset[str]:
    """The dropped columns that went into a step's result. A key only finds rows."""
    given = {*competition.drop, *made_from} - {*unnamed, *texts_in(call.step.args.get("by"))}
    return frozenset(root for name in given for root in made_from.get(name, [name]))


def on_request(
    attempt: Callable[[list[str]], Result], unnamed: list[str]
) -> tuple[Result, list[str]]:
    """Try without these columns, and again with each that the code fails for want of.

    Gives the result, and the columns that it did without.
    Only an error tells for certain that code asks for a column by name, and not for all there are.
    """
    while True:
        try:
            return attempt(unnamed), unnamed
        except Exception as error:
            message = f"{error} {error.__cause__}"
            if not (asked := [n for n in unnamed if repr(n) in message or f'"{n}"' in message]):
                raise
            unnamed = [name for name in unnamed if name not in {*asked, *companions(asked)}]


def _naming_texts(call: StepCall) -> Iterator[str]:
    for argument, value in call.step.args.items():
        if call.step.is_built_in and argument == "statistics":
            yield from map(str, value) if isinstance(value, Mapping) else ()
        elif argument not in (_OPTIONS if call.step.is_built_in else call.tables):
            yield from texts_in(value)
