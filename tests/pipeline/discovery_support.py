"""Tables whose targets follow features that a search should find."""

import numpy as np
import pandas as pd


def products(rows=1000, seed=0):
    """`y` follows a * b - c * d, which trees learn slowly, and `e` is noise."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 5)).round(3), columns=list("abcde"))
    return table.assign(y=table.eval("a * b - c * d") + 0.1 * random.normal(size=rows))


def shops(rows=1500, seed=0):
    """`y` follows the pair of shop and item, and the price against the maker's usual one."""
    random = np.random.default_rng(seed)
    shop, item, maker = (random.integers(count, size=rows) for count in (8, 8, 60))
    extra = random.normal(size=rows)
    table = pd.DataFrame({"shop": shop, "item": item, "maker": maker}).astype("str").radd("k")
    table["price"] = (10 * random.normal(size=60)[maker] + extra).round(2)
    return table.assign(y=random.normal(size=(8, 8))[shop, item] + extra)


def coins(table):
    return table.assign(won=(table["y"] > 0).astype(int)).drop(columns="y")
