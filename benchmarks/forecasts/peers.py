"""Automatic peers, given each task's keys, step and seasons, and the expert's LightGBM."""

import numpy as np
import pandas as pd

from benchmarks.forecasts.experts import EventModel, Forecaster, boosted, calendar
from benchmarks.held_out import TARGET, Problem


def mlforecast(problem: Problem, expert: Forecaster) -> np.ndarray:
    """A recursive forecast of the log. It needs whole series, so gaps take the last value."""
    import lightgbm
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean

    table, grid = expert.laid_out(problem)
    train, test = table[~problem.is_test], table[problem.is_test]
    end, values = train["step"].max(), np.log1p(train[TARGET])
    wide = train.assign(y=values).pivot(index="step", columns="series", values="y")
    rows = wide.reindex(range(end + 1)).ffill().stack().dropna().rename("y").reset_index()
    given = table.select_dtypes("number").drop(columns=[TARGET, expert.time], errors="ignore")
    steps = pd.MultiIndex.from_product([wide.columns, range(len(grid))], names=["series", "step"])
    given = given.set_index(["series", "step"]).reindex(steps).groupby("series").ffill()
    model = lightgbm.LGBMRegressor(n_estimators=600, learning_rate=0.03, verbose=-1)
    forecast = MLForecast(
        {"y_hat": model},
        freq=1,
        lags=sorted({1, 2, 3, *expert.seasons}),
        lag_transforms={1: [RollingMean(size, 1) for size in expert.windows]},
    )
    names = {"id_col": "series", "time_col": "step", "dropna": False, "static_features": []}
    forecast.fit(rows.join(given, ["series", "step"]), **names)
    future = given.reset_index().query(f"step > {end}") if given.shape[1] else None
    made = forecast.predict(len(grid) - 1 - end, X_df=future)
    found = test.merge(made, "left", ["series", "step"])["y_hat"].fillna(values.median())
    return np.asarray(np.expm1(found))


def featuretools(problem: Problem, expert: Forecaster | EventModel) -> np.ndarray:
    """Deep feature synthesis over the entities' past, in blocks as long as test."""
    import featuretools as ft

    table, is_test = problem.table.reset_index(names="row"), pd.Series(problem.is_test)
    times, labels = table[expert.time], table[TARGET].mask(is_test)
    end = times[~is_test].max()
    length = times.max() - end
    origins = end - length * np.where(is_test, 0, (end - times) // length + 1)
    keys = list(expert.keys if isinstance(expert, Forecaster) else expert.entities)
    columns = []
    for key in [key for key in keys if key in table]:
        logs = {"past": (table[[key, expert.time, TARGET]][~is_test], expert.time)}
        logs |= {n: (t, "date") for n, t in problem.sides.items() if key in t and "date" in t}
        entities = ft.EntitySet().add_dataframe(
            table[[key]].dropna().drop_duplicates(), "entity", key
        )
        for name, (log, time) in logs.items():
            entities.add_dataframe(log.copy(), name, "_row", make_index=True, time_index=time)
            entities.add_relationship("entity", key, name, key)
        cutoffs = pd.DataFrame({key: table[key], "time": origins})
        asked = cutoffs.dropna().drop_duplicates()
        made, _ = ft.dfs(entityset=entities, target_dataframe_name="entity", cutoff_time=asked)
        made = made.select_dtypes("number").astype(float).set_axis(pd.MultiIndex.from_frame(asked))
        columns.append(made.reindex(pd.MultiIndex.from_frame(cutoffs)).to_numpy())
    given = table.drop(columns=["row", TARGET, expert.time]).join(calendar(times, expert.parts))
    inputs = given.join(pd.DataFrame(np.hstack(columns)).add_prefix("made_"))
    return boosted(inputs, labels, is_test, problem.metric)
