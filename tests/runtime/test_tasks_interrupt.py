import signal
import threading
import time

import pytest

from clusterjury.runtime.tasks import checkpoint, parallel_map, running


@pytest.fixture
def interruptible():
    """A process that a shell starts in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_an_interrupt_stops_the_workers(interruptible):
    stopped = [threading.Event(), threading.Event()]
    main = threading.main_thread().ident

    def endless(index):
        try:
            if index:
                signal.pthread_kill(main, signal.SIGINT)
            for _ in range(6000):
                checkpoint()
                time.sleep(0.01)
        finally:
            stopped[index].set()

    with pytest.raises(KeyboardInterrupt), running(2):
        parallel_map(endless, range(2))
    assert all(event.wait(20) for event in stopped)


def test_long_work_shows_a_bar_on_standard_error(capsys, monkeypatch):
    monkeypatch.setattr("clusterjury.runtime.progress.QUIET_SECONDS", 0)
    with running(1, progress=True):
        assert parallel_map(abs, [-1, -2, -3], "Counting") == [1, 2, 3]
    captured = capsys.readouterr()
    assert "Counting" in captured.err
    assert not captured.out
