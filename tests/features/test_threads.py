import pytest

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
