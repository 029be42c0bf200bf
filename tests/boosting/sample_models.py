"""Models and rows for the tests of inspection, contributions, files and export."""

import numpy as np
import pandas as pd

from boosting.arrays import offsets
from boosting.linear import Linear, design_starts
from boosting.model.model import Model
from boosting.params import Params
from boosting.table.encoding import Schema
from boosting.table.kinds import CATEGORY, NUMBER
from boosting.trees.forest import LEAF, NODE, Forest


def mixed_frame(rows=300, seed=0):
    """Numbers with gaps, text and integer categories, and a target that depends on them all."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows))
    city, shop = random.integers(7, size=rows), random.integers(3, size=rows)
    gap = random.random(rows) < 0.15
    frame = pd.DataFrame(
        {
            "größe": np.where(gap, np.nan, a),
            "city": pd.Categorical.from_codes(city - 1, ["b", "aa", "C", "d", "ab", ""]),
            "b": b,
            "shop": pd.Categorical(np.array([-5, 7, 2**40])[shop]),
        }
    )
    return frame, np.where(gap, 2, a) + b * (city % 3 - 1) + np.sin(city * 2) + shop


def numeric_schema(features):
    return Schema(None, (NUMBER,) * features, {})


def coded_schema(features, levels=5):
    """Column 0 is categorical."""
    return Schema(None, (CATEGORY,) + (NUMBER,) * (features - 1), {0: list(range(levels))})


def random_tree(random, schema, splits, chain=False):
    """Tests features repeatedly, even where an earlier test has settled the answer."""
    nodes, levels, leaves = np.zeros(2 * splits + 1, NODE), [], [0]
    nodes["feature"], nodes["value"], nodes["cover"] = LEAF, random.normal(size=len(nodes)), 1000
    for left in range(1, len(nodes), 2):
        node = nodes[leaves.pop(-1 if chain else random.integers(len(leaves)))]
        feature, share = random.integers(len(schema)), random.uniform(0.02, 0.3 if chain else 0.98)
        node["feature"], node["left"], node["missing_left"] = feature, left, random.integers(2)
        node["gain"], node["threshold"] = random.random(), random.normal() - 2 * chain
        if feature in schema.levels:
            count = len(schema.levels[feature])
            codes = np.sort(random.choice(count, random.integers(1, count), replace=False))
            node["level_start"], node["level_count"] = len(levels), len(codes)
            levels.extend(codes)
        nodes["cover"][left : left + 2] = node["cover"] * np.array([share, 1 - share])
        leaves += [left, left + 1]
    return Forest(nodes, np.array(levels, np.uint16), offsets([len(nodes)]), offsets([len(levels)]))


def random_rows(random, schema, rows):
    table = random.normal(size=(rows, len(schema)))
    for column, levels in schema.levels.items():
        table[:, column] = random.integers(len(levels), size=rows)
    return np.where(random.random(table.shape) < 0.15, np.nan, table)


def forest_model(trees, schema, outputs=1):
    params = Params.parse({"objective": "multi:softprob"} if outputs > 1 else {})
    start = np.linspace(0.5, 1, outputs)
    return Model(params, schema, start, Forest.join(trees), len(trees) // outputs)


def linear_model(schema, objective="reg:squarederror", outputs=1):
    random, starts = np.random.default_rng(0), design_starts(schema.level_counts)
    weights, means = random.normal(size=(starts[-1], outputs)), random.random(starts[-1])
    body = Linear(weights, random.normal(size=outputs), starts, means)
    params = Params.parse({"booster": "gblinear", "objective": objective})
    return Model(params, schema, random.normal(size=outputs), body, 3)
