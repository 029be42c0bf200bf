"""Event tables against plain pandas."""

import numpy as np
import pandas as pd
import pytest

from features import Source, event_table
from tests.features.worlds import DAY, eligible, world

ARGS = {"numbers": ["amount", "x"], "kinds": {"code": ["h"]}, "windows": ["20d", "all"]}


def by_hand(row, source):
    whole = eligible(source, row)
    late = whole[whole["at"] >= row.at - 20 * DAY]
    kind, late_kind = (each[each["code"] == "h"] for each in (whole, late))
    sums = [np.float64(each["amount"].sum()) for each in (whole, late, late_kind)]
    with np.errstate(all="ignore"):
        return {
            "count_20d": len(late),
            "time_since": (row.at - whole["at"].max()) / DAY,
            "amount_last": [np.nan, *whole["amount"].dropna()][-1],
            "amount_before_20d": sums[0] - sums[1],
            "amount_growth_20d": sums[1] / sums[0],
            "amount_change_20d": late["amount"].mean() - whole["amount"].mean(),
            "x_max": whole["x"].max(),
            "x_std_20d": late["x"].std(),
            "x_per_amount": whole["x"].sum() / sums[0],
            "share_if_code_h": len(kind) / np.float64(len(whole)),
            "time_since_if_code_h": (row.at - kind["at"].max()) / DAY,
            "amount_sum_20d_if_code_h": sums[2],
            "amount_share_20d_if_code_h": sums[2] / sums[1],
            "x_mean_if_code_h": kind["x"].mean(),
        }


@pytest.mark.parametrize("seed", range(2))
def test_against_pandas(seed):
    table, source = world(seed)
    source["amount"] = source["amount"].abs()
    found = event_table(table, Source(source, "at"), "key", **ARGS, cutoff="at")
    expected = pd.DataFrame([by_hand(row, source) for row in table.itertuples()], table.index)
    expected = expected.astype(np.float32).replace([np.inf, -np.inf], np.nan)
    pd.testing.assert_frame_equal(found[list(expected)], expected, atol=1e-4)


def test_without_a_time_every_row_counts():
    table, source = world(0)
    found = event_table(table, source, "key", "amount", {"code": "h"})
    sums = source[source["code"] == "h"].groupby("key")["amount"].sum()
    expected = table["key"].map(sums).fillna(0)
    np.testing.assert_allclose(found["amount_sum_if_code_h"], expected, atol=1e-5)
    assert not found.filter(regex="last|since|trend").shape[1]


def test_most_and_keep_choose_among_the_same_columns():
    table, source = world(0)

    def made(**limit):
        return event_table(table, Source(source, "at"), "key", **ARGS, cutoff="at", **limit)

    whole = made()
    pd.testing.assert_frame_equal(made(most=7), whole.iloc[:, :7])
    pd.testing.assert_frame_equal(made(most=7, keep=[whole.columns[-1]]), whole.iloc[:, -1:])
    with pytest.raises(ValueError, match="cannot keep 'amount'"):
        made(keep=["amount"])
