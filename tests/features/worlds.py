"""Random parent and child tables, with the gaps and ties of real ones."""

import numpy as np
import pandas as pd

DAY = pd.Timedelta(days=1)
ORIGIN = pd.Timestamp("2020-01-01")


def world(seed, parents=40, children=600, keys=5):
    random = np.random.default_rng(seed)

    def gaps(values):
        return pd.Series(values).mask(random.random(len(values)) < 0.07)

    def columns(count, key_count):
        return {
            "key": gaps(random.integers(key_count, size=count)),
            "at": gaps(ORIGIN + random.integers(100, size=count) * DAY),
            "x": gaps(random.uniform(-80, 80, count)),
            "y": random.uniform(-180, 180, count),
        }

    table = pd.DataFrame(columns(parents, keys + 1)).set_axis(random.permutation(parents) // 2)
    source = pd.DataFrame(columns(children, keys))
    source["amount"] = gaps(random.normal(size=children).round(2))
    source["code"] = gaps(random.choice(list("abcdefgh"), children, p=np.arange(1, 9) / 36))
    return table, source.set_axis(random.permutation(children))


def eligible(source, row, cutoff=True):
    """One parent's children, by time and then in the file's order."""
    own = source[source["key"] == row.key].sort_values("at", kind="stable")
    return own[own["at"] < row.at] if cutoff else own


def assert_close(actual, expected):
    expected = [np.nan if pd.isna(value) else value for value in expected]
    np.testing.assert_allclose(np.asarray(actual, float), expected, rtol=1e-9, atol=1e-11)
