import threading

import pytest

from clusterjury.runtime.tasks import parallel_map, running


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_outcomes_keep_the_order_of_their_tasks(n_jobs):
    with running(n_jobs):
        nested = parallel_map(lambda n: parallel_map(lambda m: n * m, range(3)), range(50))
    assert nested == [[0, n, 2 * n] for n in range(50)]


def test_tasks_run_side_by_side():
    together = threading.Barrier(3, timeout=20)
    with running(3):
        assert sorted(parallel_map(lambda _: together.wait(), range(3))) == [0, 1, 2]


def test_the_error_is_that_of_the_earliest_task():
    second_failed = threading.Event()

    def fail(index):
        if index == 0:
            second_failed.wait(20)
        second_failed.set()
        raise ValueError(f"task {index}")

    with running(2), pytest.raises(ValueError, match="task 0"):
        parallel_map(fail, range(4))
