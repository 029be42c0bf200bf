"""A sparse logistic regression over crosses of the role codes, as one feature."""

from itertools import combinations

import numpy as np
import pandas as pd

import pipeline
from features._core.keys import group_codes
from features.steps import cross_fitted


@pipeline.reads()
@cross_fitted
def sparse_logit(
    table: pd.DataFrame, train: pd.DataFrame, target: pd.Series, columns: list[str]
) -> pd.DataFrame:
    """Unlike a target mean, it weighs each code against the others of the same request."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import OneHotEncoder

    both = pd.concat([train, table])
    crosses = [cross for size in (1, 2) for cross in combinations(columns, size)]
    codes = np.column_stack([group_codes(both, cross)[0] for cross in crosses])
    encoder = OneHotEncoder(handle_unknown="ignore")
    model = LogisticRegression(C=0.5, solver="liblinear", dual=True, tol=0.1, random_state=0)
    model.fit(encoder.fit_transform(codes[: len(train)]), target)
    margins = model.decision_function(encoder.transform(codes[len(train) :]))
    return pd.DataFrame({"sparse_logit": margins}, index=table.index)
