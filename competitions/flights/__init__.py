"""Late arrivals of the flights that left New York in 2013. See data/README.md for credit."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from pipeline.tables import Tables

DATA = Path(__file__).parent / "data"
LATE_MINUTES = 15
FIRST_TEST_MONTH = 11

# Listing what is known in advance, not what is not, keeps any outcome out of the main table.
SCHEDULE = ["carrier", "flight", "tailnum", "origin", "dest", "distance", "sched_arr_time"]
OUTCOMES = ["dep_delay", "arr_delay"]


def read_table(name: str, columns: list[str] | None = None) -> pd.DataFrame:
    """One of the bundled tables: flights, weather, planes, airports or airlines."""
    return pd.read_parquet(DATA / f"{name}.parquet", columns=columns)


def load() -> Tables:
    """Split the schedule by date. A flight's id is its row number in the flights table."""
    side = {name: read_table(name) for name in ("weather", "planes", "airports", "airlines")}
    flights = read_table("flights", [*SCHEDULE, *OUTCOMES, "time_hour", "minute", "month"])
    departure = flights["time_hour"] + pd.to_timedelta(flights["minute"], unit="min")
    flights["scheduled_departure"] = departure.dt.tz_convert("America/New_York")
    side["schedule"] = flights[[*SCHEDULE, "scheduled_departure"]]
    side["flights"] = flights[[*SCHEDULE, *OUTCOMES, "scheduled_departure"]]

    # Cancelled and diverted flights have no arrival delay to predict.
    flights = flights.dropna(subset="arr_delay")
    schedule = flights[[*SCHEDULE, "scheduled_departure"]].assign(
        id=pa.array(flights.index + 1).cast(pa.string()).to_pandas().array,  # quicker than astype
    )
    late = (flights["arr_delay"] > LATE_MINUTES).astype("int8")
    in_test = flights["month"] >= FIRST_TEST_MONTH
    test = schedule[in_test].reset_index(drop=True)
    return Tables(
        train=schedule.assign(late=late)[~in_test].reset_index(drop=True),
        test=test,
        sample=test[["id"]].assign(late=0.5),
        test_target=late[in_test].reset_index(drop=True),
        side=side,
    )
