"""Steps that treat number columns, or the words of a text column, as one matrix."""

from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from features._core.arguments import Columns, by_blocks, existing, fit_mask, number_columns, one_of
from features._core.results import block_frame, check_size
from features.encoders.text import Split, term_splitter
from features.steps import pooled, rowwise, traits

_EXACT_UP_TO = 256  # A matrix that is larger both ways is decomposed iteratively.
_BLOCK_ROWS = 16384

Space = Literal["raw", "log", "sqrt", "standard", "tfidf"]


@rowwise
def log(table: pd.DataFrame, columns: Columns = None) -> pd.DataFrame:
    """The signed logarithm: log(1 + x), and -log(1 - x) for negative x.

    Args:
        table: The rows that get the new columns.
        columns: By default, every numeric column.

    Returns:
        float32 columns `COLUMN_log`.

    Examples:
        >>> log(pd.DataFrame({"a": [0, np.e - 1, 1 - np.e]}))["a_log"].tolist()
        [0.0, 1.0, -1.0]
    """
    numbers = number_columns(table, columns)
    names = (f"{name}_log" for name in numbers)
    return block_frame(np.concatenate(by_blocks(numbers, signed_log)), names, table.index)


@pooled
def tfidf(
    table: pd.DataFrame,
    columns: Columns = None,
    text: str | None = None,
    max_features: int = 1000,
    min_count: int = 2,
    ngrams: int = 1,
    fit: np.ndarray | None = None,
    split: Split = "auto",
) -> pd.DataFrame:
    """TF-IDF of columns of counts, or of the terms of a text.

    Counts are weighted by scikit-learn's smoothed inverse frequency, and each row is scaled to
    length 1. A word is a run of letters, digits and underscores, in lower case.

    Args:
        table: The rows that get the new columns.
        columns: Counts, where missing is 0 and negative is an error. By default, all numeric ones.
        text: A text column, in place of `columns`.
        max_features: How many terms to keep: those that most `fit` rows hold.
        min_count: A term is kept only if this many `fit` rows hold it.
        ngrams: Phrases of up to this many words are terms too.
        fit: A boolean mask of the rows to learn from. By default, all of them.
        split: `characters` adds short runs of them as terms: up to 2 for Chinese, 3 for letters and
            6 for DNA. `auto` does so for scripts without spaces, and for texts largely of long
            words that occur once. `words` never does.

    Returns:
        float32 columns `COLUMN_tfidf`, or `TEXT_tfidf_TERM`.
    """
    fit = fit_mask(table, fit)
    if text is None:
        counts, names = matrix_for(table, columns, "tfidf")
        names = [f"{name}_tfidf" for name in names]
        return block_frame(rescale(counts, "tfidf", fit), names, table.index)
    texts = _text(table, text, columns)
    weights, words = _words(texts, fit, max_features, min_count, ngrams, split)
    check_size(f"tfidf of {text!r}", len(table), len(words), "lower `max_features` or use svd")
    names = [f"{text}_tfidf_{word}" for word in words]
    return block_frame(weights.astype(np.float32).toarray(), names, table.index)


@traits(options=["space", "prefix"])
@pooled
def svd(
    table: pd.DataFrame,
    columns: Columns = None,
    components: int = 8,
    space: Space = "raw",
    text: str | None = None,
    max_features: int = 50_000,
    min_count: int = 2,
    ngrams: int = 1,
    prefix: str | None = None,
    fit: np.ndarray | None = None,
    split: Split = "auto",
) -> pd.DataFrame:
    """Truncated SVD of numeric columns, or of the TF-IDF of a text.

    Args:
        table: The rows that get the new columns.
        columns: By default, every numeric column. An infinite value is an error.
        components: How many. Each one's largest entry is positive, and those beyond the rank are 0.
        space: How values are scaled first: `raw`, `log` or `sqrt` (which keep the sign), `standard`
            (which gives PCA) or `tfidf`. A missing value becomes the mean, or 0 under `tfidf`.
        text: A text column, in place of `columns`.
        max_features: How many of the text's terms to keep: those that most `fit` rows hold.
        min_count: A term is kept only if this many `fit` rows hold it.
        ngrams: Phrases of up to this many words are terms too.
        prefix: The start of the new columns' names. By default `svd`, `SPACE_svd` or `TEXT_svd`.
        fit: A boolean mask of the rows to learn from. By default, all of them.
        split: Whether runs of characters are terms too, as in `tfidf`.

    Returns:
        float32 columns `PREFIX_0`, `PREFIX_1`, ...
    """
    from scipy.sparse import csr_array

    fit = fit_mask(table, fit)
    if text is None:
        matrix = rescale(matrix_for(table, columns, space)[0], space, fit)
    elif space in ("raw", "tfidf"):
        matrix, _ = _words(_text(table, text, columns), fit, max_features, min_count, ngrams, split)
    else:
        raise ValueError(f"text is always weighted by TF-IDF, so it cannot have space {space!r}")
    width = matrix.shape[1]
    if not 1 <= components <= width:
        raise ValueError(f"components must lie between 1 and the {width} columns, not {components}")
    check_size("svd", len(table), components, "lower `components`")
    directions = _directions(matrix[fit], components)
    block = np.empty((len(table), components), np.float32)
    for start in range(0, len(table), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        # A sparse product goes row by row. BLAS would round a row by its place in the table.
        block[rows] = csr_array(matrix[rows]) @ directions
    prefix = prefix or (f"{text}_svd" if text else "svd" if space == "raw" else f"{space}_svd")
    return block_frame(block, (f"{prefix}_{place}" for place in range(components)), table.index)


def _directions(matrix: Any, components: int) -> np.ndarray:
    """(columns, components), each with its largest entry positive; zeros beyond the rank."""
    from scipy.sparse import issparse
    from scipy.sparse.linalg import svds
    from threadpoolctl import threadpool_limits

    directions = np.zeros((matrix.shape[1], components))
    if matrix.min() == matrix.max() == 0:
        return directions
    with threadpool_limits(1):
        if min(matrix.shape) <= max(_EXACT_UP_TO, 2 * components):
            triangle = np.linalg.qr(matrix.toarray() if issparse(matrix) else matrix, mode="r")
            _, sizes, vectors = np.linalg.svd(triangle, full_matrices=False)
        else:
            start = np.random.default_rng(0).normal(size=min(matrix.shape))
            _, sizes, vectors = svds(matrix, components, v0=start)
    noise = sizes.max() * max(matrix.shape) * np.finfo(np.float64).eps
    for place, found in enumerate(np.argsort(-sizes, kind="stable")[:components]):
        if sizes[found] > noise:
            vector = vectors[found]
            directions[:, place] = vector * np.sign(vector[np.abs(vector).argmax()])
    return directions


def _text(table: pd.DataFrame, text: str, columns: Columns) -> pd.Series:
    if columns is not None or not isinstance(text, str):
        raise ValueError("give either number `columns` or the name of one `text` column")
    return table[existing(table, text)[0]].astype("str").fillna("")


def _words(
    text: pd.Series, fit: np.ndarray, max_features: int, min_count: int, ngrams: int, split: str
) -> tuple[Any, list[str]]:
    """Sparse TF-IDF of the words that most `fit` rows hold, and those words."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize

    if min(max_features, min_count, ngrams) < 1:
        raise ValueError("max_features, min_count and ngrams must be at least 1")
    codes, distinct = pd.factorize(text)  # Splitting is slow, and texts often repeat.
    terms = term_splitter(distinct[pd.unique(codes[fit])].tolist(), split, ngrams)
    counter = CountVectorizer(analyzer=terms, dtype=np.float64)
    try:
        counts = counter.fit_transform(distinct.tolist())[codes]
    except ValueError as error:
        raise ValueError(f"column {text.name!r} has no words") from error
    rows_with = np.bincount(counts[fit].indices, minlength=counts.shape[1])
    commonest = np.argsort(-rows_with, kind="stable")[:max_features]
    if not len(kept := np.sort(commonest[rows_with[commonest] >= min_count])):
        raise ValueError(f"no word of {text.name!r} is in {min_count} rows; lower `min_count`")
    weights = counts[:, kept].sorted_indices()
    weights.data *= inverse_frequency(rows_with[kept], int(fit.sum()))[weights.indices]
    return normalize(weights, copy=False), counter.get_feature_names_out()[kept].tolist()


def matrix_for(table: pd.DataFrame, columns: Columns, space: str) -> tuple[np.ndarray, list[str]]:
    """The values and names of columns, once they are known to suit `space`."""
    one_of("space", space, get_args(Space))
    numbers = number_columns(table, columns)
    # A copy, row by row in memory, so that a row's sums are the same in any table.
    values = np.array(numbers.to_numpy(np.float64, na_value=np.nan), order="C")
    if (infinite := np.isinf(values).any(axis=0)).any():
        raise ValueError(f"column {numbers.columns[infinite.argmax()]!r} holds an infinite value")
    if space == "tfidf" and (negative := (values < 0).any(axis=0)).any():
        name = numbers.columns[negative.argmax()]
        raise ValueError(f"TF-IDF needs counts, but column {name!r} holds a negative value")
    return values, list(numbers.columns)


def rescale(values: np.ndarray, space: str, fit: np.ndarray) -> np.ndarray:
    """A missing value becomes the mean of the `fit` rows, or a count of 0 under TF-IDF."""
    if space == "tfidf":
        counts = np.nan_to_num(values)
        learnt = counts[fit]
        counts *= inverse_frequency((learnt > 0).sum(axis=0), len(learnt))
        return unit_rows(counts)
    if space == "log":
        values = signed_log(values)
    elif space == "sqrt":
        values = np.copysign(np.sqrt(np.abs(values)), values)
    if space != "standard" and not np.isnan(values).any():
        return values
    learnt = values[fit]
    present = np.maximum((~np.isnan(learnt)).sum(axis=0), 1)
    mean = np.nansum(learnt, axis=0) / present
    values = np.where(np.isnan(values), mean, values)
    if space == "standard":
        deviation = np.sqrt(np.nansum((learnt - mean) ** 2, axis=0) / present)
        varies = np.fmax.reduce(learnt) > np.fmin.reduce(learnt)
        values -= mean
        values /= np.where(varies, deviation, 1)
    return values


def signed_log(values: np.ndarray) -> np.ndarray:
    result = np.abs(values)
    return np.copysign(np.log1p(result, out=result), values, out=result)


def inverse_frequency(rows_with: np.ndarray, rows: int) -> np.ndarray:
    return np.log((1 + rows) / (1 + rows_with)) + 1


def unit_rows(values: np.ndarray) -> np.ndarray:
    """Rows of length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.square(values).sum(axis=1, keepdims=True))
    return values / np.where(lengths > 0, lengths, 1)
