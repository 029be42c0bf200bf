"""What a practised competitor writes with pandas and LightGBM. Each gives test's predictions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.held_out import TARGET, Problem

_MOST_ROWS = 400_000


def boosted(table: pd.DataFrame, labels: pd.Series, is_test: pd.Series, metric: str) -> np.ndarray:
    import lightgbm

    texts = [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]
    table = table.astype(dict.fromkeys(texts, "category"))
    rows = ~is_test & labels.notna()
    model = lightgbm.LGBMRegressor(
        objective="l1" if metric == "mae" else "l2",
        n_estimators=600,
        learning_rate=0.03,
        num_leaves=63 if rows.sum() > 50_000 else 20,
        subsample=0.8,
        subsample_freq=1,
        colsample_bytree=0.7,
        verbose=-1,
    )
    return np.asarray(model.fit(table[rows], labels[rows]).predict(table[is_test]))


def calendar(times: pd.Series, parts: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({f"on_{part}": getattr(times.dt, part) for part in parts}, times.index)


def _with_sides(problem: Problem) -> pd.DataFrame:
    """With the columns of the restaurants' two lookups."""
    table, sides = problem.table, problem.sides
    if "stores" not in sides:
        return table
    days = sides["calendar"].set_index("calendar_date")["holiday_flg"]
    holidays = {f"holiday_{n}": table["visit_date"].map(days.shift(-n)) for n in (-1, 0, 1)}
    return table.merge(sides["stores"], "left", "air_store_id").assign(**holidays)


@dataclass(frozen=True)
class Forecaster:
    """A direct forecast from many origins, of the log's change from its recent level."""

    time: str
    keys: Sequence[str]
    frequency: str | None  # as pandas spells it, or None for numbers
    windows: Sequence[int]  # in steps; the first gives the level
    seasons: Sequence[int] = ()
    parts: Sequence[str] = ()  # of the calendar
    stride: int = 1
    is_log: bool = True
    more: Callable[[Problem, pd.DataFrame, pd.Index, int], pd.DataFrame] | None = None

    def laid_out(self, problem: Problem) -> tuple[pd.DataFrame, pd.Index]:
        """The rows with their `series` and `step`, and the time of each step."""
        table = _with_sides(problem).copy()
        if self.time not in table:
            table[self.time] = pd.to_datetime(table[["year", "month"]].assign(day=1))
            table = table.drop(columns=["year", "month"])
        low, high = table[self.time].min(), table[self.time].max()
        grid = pd.date_range(low, high, freq=self.frequency) if self.frequency else None
        grid = pd.RangeIndex(low, high + 1) if grid is None else grid
        table["step"] = grid.get_indexer(table[self.time])
        table["series"] = table.groupby(list(self.keys)).ngroup() if self.keys else 0
        return table.join(calendar(table[self.time], self.parts)), grid

    def __call__(self, problem: Problem) -> np.ndarray:
        table, grid = self.laid_out(problem)
        end, is_test = table["step"][~problem.is_test].max(), problem.is_test
        horizon = len(grid) - 1 - end
        table[TARGET] = (np.log1p(table[TARGET]) if self.is_log else table[TARGET]).mask(is_test)
        wide = table.pivot(index="step", columns="series", values=TARGET).reindex(range(len(grid)))
        count = max(4, _MOST_ROWS // is_test.sum())
        earlier = range(end - horizon, self.windows[0], -self.stride)[:count]
        parts = []
        for origin in [end, *earlier]:
            rows = table[table["step"].between(origin + 1, origin + horizon)]
            made = self._features(rows, wide[: origin + 1])
            more = [self.more(problem, rows, grid, origin)] if self.more else []
            parts.append(pd.concat([rows, made, *more], axis=1).assign(is_test=origin == end))
        stacked = pd.concat(parts, ignore_index=True)
        labels, is_test = stacked.pop(TARGET) - stacked["level"], stacked.pop("is_test")
        inputs = stacked.drop(columns=[self.time, "step", "series"])
        inputs = inputs.drop(columns=[k for k in self.keys if inputs[k].nunique() > 200])
        predicted = boosted(inputs, labels, is_test, problem.metric) + stacked["level"][is_test]
        return np.asarray(np.expm1(predicted).clip(0) if self.is_log else predicted)

    def _features(self, rows: pd.DataFrame, past: pd.DataFrame) -> pd.DataFrame:
        series, steps, origin = rows["series"].to_numpy(), rows["step"].to_numpy(), len(past) - 1
        latest = past.ffill().iloc[-1]
        recent = past[-self.windows[0] :].mean().fillna(latest)
        level = recent.fillna(recent.median()).to_numpy()[series]

        def at(places: np.ndarray | int) -> np.ndarray:
            values = past.to_numpy()[np.clip(places, 0, origin), series]
            return np.where((places >= 0) & (places <= origin), values, np.nan)

        levels = {f"lag_{n}": at(origin - n) for n in range(3)}
        others = {"ahead": steps - origin, "level": level}
        for size in self.windows:
            window = past[-size:]
            levels[f"mean_{size}"] = window.mean().to_numpy()[series]
            others[f"std_{size}"] = window.std().to_numpy()[series]
            others[f"common_{size}"] = np.full(len(rows), (window.mean() - recent).mean())
        for season in self.seasons:
            first = np.ceil((steps - origin) / season).astype(int)
            alike = pd.DataFrame([at(steps - (first + n) * season) for n in range(8)])
            levels |= {f"season_{season}_{n}": alike[:n].mean().to_numpy() for n in (1, 3, 8)}
            then = pd.DataFrame([at(origin - first * season - n) for n in range(self.windows[0])])
            others[f"change_{season}"] = (alike.iloc[0] - then.mean()).to_numpy()
        relative = {name: values - level for name, values in levels.items()}
        return pd.DataFrame(relative | others, rows.index)


def _transactions(
    problem: Problem, rows: pd.DataFrame, grid: pd.Index, origin: int
) -> pd.DataFrame:
    log = problem.sides["transactions"]
    log = log[log["date"] < grid[origin + 1]]
    columns = {"balance": log.groupby("account_id")["balance"].last()}
    for months in (1, 3, 12):
        recent = log[log["date"] >= grid[max(origin + 1 - months, 0)]]
        credits = recent[recent["type"] == "credit"].groupby("account_id")["amount"]
        columns[f"credit_{months}"] = credits.sum() / months
        columns[f"balance_{months}"] = recent.groupby("account_id")["balance"].mean()
        columns[f"count_{months}"] = recent.groupby("account_id").size() / months
    return pd.DataFrame(columns).reindex(rows["account_id"]).set_axis(rows.index)


def _batting(problem: Problem, rows: pd.DataFrame, grid: pd.Index, origin: int) -> pd.DataFrame:
    log, people = problem.sides["batting"], problem.sides["people"].set_index("playerID")
    parts = [people[["weight", "height"]].assign(age=grid[origin] - people["birthYear"])]
    for years in (1, 3):
        recent = log[log["yearID"].between(grid[origin] - years + 1, grid[origin])]
        sums = recent.groupby("playerID")[["G", "AB", "H", "2B", "RBI", "BB", "SO"]].sum()
        parts.append(sums.add_suffix(f"_{years}"))
    return pd.concat(parts, axis=1).reindex(rows["playerID"]).set_axis(rows.index)


@dataclass(frozen=True)
class EventModel:
    """Train is cut into blocks as long as test. Each sees its entities' past before it began."""

    time: str
    entities: Sequence[str]
    parts: Sequence[str]
    recent_days: int
    dropped: Sequence[str] = ()

    def __call__(self, problem: Problem) -> np.ndarray:
        table, is_test = problem.table, pd.Series(problem.is_test)
        for side in problem.sides.values():
            table = table.merge(side, "left")
        times, labels = table[self.time], table[TARGET].mask(is_test)
        end = times[~is_test].max()
        length = times.max() - end
        origins = end - length * np.where(is_test, 0, (end - times) // length + 1)
        blocks = [self._past(table, labels, rows, o) for o, rows in table.groupby(origins)]
        given = table.drop(columns=[TARGET, self.time, *self.dropped])
        inputs = pd.concat([given, calendar(times, self.parts), pd.concat(blocks)], axis=1)
        return boosted(inputs.sort_index(), labels, is_test, problem.metric)

    def _past(
        self, table: pd.DataFrame, labels: pd.Series, rows: pd.DataFrame, origin: pd.Timestamp
    ) -> pd.DataFrame:
        age, columns = (origin - table[self.time]).dt.days, {}
        for days in (self.recent_days, 10**6):
            past = labels[age.between(0, days)]
            for entity in self.entities:
                groups = past.groupby(table[entity])
                smoothed = (groups.sum() + 5 * past.mean()) / (groups.count() + 5)
                columns[f"{entity}_mean_{days}"] = rows[entity].map(smoothed).astype(float)
                columns[f"{entity}_count_{days}"] = rows[entity].map(groups.count()).astype(float)
        return pd.DataFrame(columns)


_DAYS = ["dayofweek", "dayofyear", "day"]
EXPERTS: Mapping[str, Forecaster | EventModel] = {
    "restaurants": Forecaster(
        "visit_date", ["air_store_id"], "D", [28, 7, 56, 140], [7, 364], ["dayofweek", "day"], 21
    ),
    "employment": Forecaster("Month", ["Series_ID"], "MS", [1, 3, 12, 36], [12], ["month"]),
    "diseases": Forecaster("year", ["disease", "state"], None, [2, 5, 10]),
    "electricity": Forecaster(
        "time", [], "h", [168, 24, 672], [24, 168], ["hour", "dayofweek"], 48, is_log=False
    ),
    "accounts": Forecaster(
        "month", ["account_id"], "MS", [6, 3, 12, 24], [12], ["month"], more=_transactions
    ),
    "hotel": EventModel(
        "arrival_date", ["agent", "country", "reserved_room_type"], ["dayofweek", "dayofyear"], 60
    ),
    "births": Forecaster("date", [], "D", [28, 7, 91, 364], [7, 364], _DAYS, 28),
    "stations": Forecaster("week", ["station"], None, [8, 4, 26, 52], [52], stride=3),
    "departures": Forecaster(
        "date", ["origin", "carrier"], "D", [56, 7, 28, 112], [7], ["dayofweek"], 7
    ),
    "house_sales": Forecaster("date", ["city"], "MS", [3, 6, 12, 24], [12], ["month"]),
    "crime": Forecaster("year", ["state"], None, [1, 3, 6]),
    "films": EventModel("rated", ["userId", "movieId", "genres"], [], 365, ["userId", "movieId"]),
    "calls": Forecaster(
        "DateTime",
        [],
        "5min",
        [2016, 288, 8064],
        [288, 2016],
        ["hour", "minute", *_DAYS[::2]],
        2016,
    ),
    "gasoline": Forecaster("Week", [], "7D", [13, 4, 52, 104], [52], ["dayofyear"], 2),
    "tourists": Forecaster("Quarter", ["Origin"], "QS", [4, 2, 8, 20], [4], ["month"]),
    "lodging": Forecaster("Date", ["State"], "QS", [4, 2, 8, 20], [4], ["month"]),
    "cigarettes": Forecaster("year", ["state"], None, [1, 3, 6]),
    "firms": Forecaster("year", ["firm"], None, [1, 2, 4]),
    "infants": Forecaster("year", ["country"], None, [1, 3, 6]),
    "temperature": Forecaster(
        "time_hour", ["origin"], "h", [168, 3, 24, 672], [24], ["hour"], 24, is_log=False
    ),
    "cyclists": Forecaster(
        "time", [], "h", [336, 24, 672], [24, 168], ["hour", "dayofweek", "dayofyear"], 168
    ),
    "home_runs": Forecaster(
        "yearID", ["playerID"], None, [2, 1, 4, 8], is_log=False, more=_batting
    ),
    "polls": EventModel("enddate", ["state", "pollster"], [], 30),
    "air_time": EventModel("date", ["dest", "tailnum", "carrier"], ["dayofweek"], 60, ["tailnum"]),
}
