import pandas as pd
import pyarrow as pa
import pytest

from boosting import threads as engine
from features import derive
from features._core import threads
from features._core.threads import in_chunks, in_parallel, limit_threads, thread_count


def test_results_keep_their_order_and_nested_work_starts_no_threads():
    outside = thread_count()
    with limit_threads(3):
        assert in_parallel(lambda item: (item, thread_count()), range(5)) == [
            (n, 1) for n in range(5)
        ]
        assert in_chunks(lambda rows: rows.stop, 300_000) == [100_000, 200_000, 300_000]
    assert thread_count() == outside


def test_a_limit_must_be_positive():
    with pytest.raises(ValueError, match="at least 1"), limit_threads(0):
        pass


def test_duckdb_and_arrow_keep_to_the_limit():
    before, table = pa.cpu_count(), pd.DataFrame({"x": [0]})
    for count in (1, 3):
        with limit_threads(count):
            assert derive(table, {"n": "current_setting('threads')"})["n"].item() == count
            assert pa.cpu_count() == count
    assert pa.cpu_count() == before


@pytest.mark.parametrize("variable", ["", "0", "1", "999", "2,1"])
@pytest.mark.parametrize("requested", [None, -1, 1, 2, 999])
def test_the_steps_and_the_engine_count_threads_alike(monkeypatch, variable, requested):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert threads.usable_threads(requested) == engine.thread_count(requested)
