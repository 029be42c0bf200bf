from datetime import timedelta

import pandas as pd
import pytest

from features._core.times import Span


@pytest.mark.parametrize(
    ("duration", "earlier"),
    [
        ("30s", "2024-03-31 11:59:30"),
        ("90 min", "2024-03-31 10:30"),
        ("1.5h", "2024-03-31 10:30"),
        ("12h", "2024-03-30 23:00"),  # The clocks went forward in between.
        ("1d", "2024-03-30 12:00"),
        ("0.5w", "2024-03-28 00:00"),
        ("1mo", "2024-02-29 12:00"),
        ("1y", "2023-03-31 12:00"),
        (0, "2024-03-31 12:00"),
        (timedelta(minutes=1), "2024-03-31 11:59"),
    ],
)
def test_a_duration_moves_a_date_and_a_column_alike(duration, earlier):
    now, expected = (pd.Timestamp(at, tz="Europe/Paris") for at in ("2024-03-31 12:00", earlier))
    offset = Span.parse(duration, True, "the time").offset()
    assert now - offset == (pd.Series([now]) - offset).item() == expected


@pytest.mark.parametrize(
    ("duration", "dated", "message"),
    [(3, True, "such as 30s"), ("1.5mo", True, "must be whole"), ("3d", False, "be a number")],
)
def test_a_duration_of_the_wrong_kind_is_refused(duration, dated, message):
    with pytest.raises(ValueError, match=message):
        Span.parse(duration, dated, "the time")
