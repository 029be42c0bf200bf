import numpy as np
import pandas as pd
import pytest

from features import Source, pivot
from tests.features.worlds import DAY, eligible, world


@pytest.mark.parametrize("statistic", ["count", "sum", "max", "last"])
@pytest.mark.parametrize(("cutoff", "window"), [(None, None), ("at", None), ("at", "20d")])
def test_pivots_agree_with_a_group_by(statistic, cutoff, window):
    table, source = world(0, parents=20, children=150)
    source = source.dropna(subset="at")
    result = pivot(
        table,
        Source(source, "at"),
        "key",
        "code",
        "amount",
        statistic,
        windows=window,
        cutoff=cutoff,
    )
    expected = []
    for row in table.itertuples():
        own = eligible(source, row, cutoff)
        own = own[own["at"] >= row.at - 20 * DAY] if window else own
        expected.append(own.groupby("code")["amount"].agg(statistic))
    expected = pd.DataFrame(expected).reindex(columns=list("abcdefgh"))
    expected = expected.fillna(0) if statistic in ("count", "sum") else expected
    suffix = f"_{window}" if window else ""
    assert list(result) == [f"code_{code}_amount_{statistic}{suffix}" for code in expected]
    assert set(result.dtypes) == {np.dtype("float32")}
    np.testing.assert_allclose(result, expected.astype(float), atol=1e-6)


def test_support_counts_the_fitted_rows_with_an_eligible_child():
    table, source = world(1, children=60)
    fit = np.arange(len(table)) < 25
    bags = [eligible(source, row)["code"].drop_duplicates() for row in table[fit].itertuples()]
    support = pd.concat(bags).value_counts().sort_index()
    source = Source(source.astype({"code": pd.CategoricalDtype(list("hgfedcba"))}), "at")
    for options, kept in [
        ({"min_support": 8}, support[support >= 8]),
        ({"max_columns": 3}, support.nlargest(3).sort_index()),
    ]:
        result = pivot(table, source, "key", "code", cutoff="at", fit=fit, **options)
        assert 0 < len(kept) < len(support)
        assert list(result) == [f"code_{code}_count" for code in kept.index]


def test_a_result_that_is_too_large_is_refused():
    table = pd.DataFrame({"key": range(100_000)})
    with pytest.raises(ValueError, match=r"a pivot on 'key' would take 37\.3 GiB"):
        pivot(table, table, "key", "key", max_columns=None)
