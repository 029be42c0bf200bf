"""The true test counts of Bike Sharing Demand, which the UCI original publishes."""

from pathlib import Path

import pandas as pd

from pipeline.data.readers.cells import Roles
from pipeline.data.readers.files import find_file
from pipeline.data.readers.read import read_tables
from pipeline.settings.reading import Reading


def true_counts(folder: Path, test: pd.DataFrame) -> pd.Series | None:
    """From hour.csv, if it lies beside Kaggle's files."""
    if (file := find_file(folder, "hour.csv")) is None:
        return None
    (hours,) = read_tables([file], Roles(), Reading())
    starts = hours["dteday"] + pd.to_timedelta(hours["hr"], unit="h")
    return hours["cnt"].set_axis(starts)[pd.to_datetime(test["datetime"])].reset_index(drop=True)
