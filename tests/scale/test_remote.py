import os
import socket

import numpy as np
import pytest

from clusterjury.models.kmeans import fit_kmeans, kernels
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.tasks import parallel_map, running, spread_map


def test_tasks_run_in_other_processes_and_give_the_local_answer(client):
    points = np.random.default_rng(0).normal(size=(6000, 4))

    def task(k):
        return os.getpid(), fit_kmeans(points, k, seed=k).centres

    local = spread_map(task, range(2, 8))
    with running(2, client=client):
        remote = spread_map(task, range(2, 8))
        nested = parallel_map(lambda k: spread_map(task, [k])[0], range(2, 8))
    for (here, expected), *outcomes in zip(local, remote, nested, strict=True):
        assert all(pid != here and (centres == expected).all() for pid, centres in outcomes)


def test_a_captured_kernel_keeps_its_cache(client):
    assign = kernels.assign
    with running(client=client):
        assert spread_map(lambda _: assign is kernels.assign, [0]) == [True]


def test_a_large_array_is_sent_once_and_each_task_gets_its_own_copy(client):
    from clusterjury.runtime.remote import connected

    first, second = np.zeros(100_000), np.zeros(100_000)

    def task(amount):
        first[:] += amount
        return first[0], second[0]

    with connected(client, 2) as cluster:
        for _ in range(2):
            assert list(cluster.map(task, [1, 2, 3])) == [(1, 0), (2, 0), (3, 0)]
        held = [key for key in client.who_has() if key.startswith("asarray")]
    assert len(held) == 1


def test_an_input_error_comes_back_as_itself(client):
    with running(client=client), pytest.raises(InputError, match="NaN"):
        spread_map(lambda value: fit_kmeans(np.array([[0.0], [value]]), 2), [1.0, np.nan])


def test_a_killed_worker_changes_nothing(client, tmp_path):
    numbers, marker = np.arange(100_000.0), tmp_path / "killed"

    def task(place):
        if place == 5 and not marker.exists():
            marker.touch()
            os._exit(1)
        return numbers[place::10].sum()

    with running(client=client):
        sums = spread_map(task, range(10))
    assert marker.exists()
    assert sums == [numbers[place::10].sum() for place in range(10)]
    client.wait_for_workers(2, timeout=60)


def test_a_local_cluster_listens_on_loopback_only(client):
    import psutil

    parent = psutil.Process()
    sockets = [each for p in (parent, *parent.children(True)) for each in p.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_an_address_reaches_the_same_cluster(client):
    with running(client=client.scheduler.address):
        assert spread_map(lambda _: os.getpid(), [0])[0] in client.run(os.getpid).values()


def test_a_wrong_client_gets_a_clear_error(client, monkeypatch):
    monkeypatch.setattr("clusterjury.runtime.remote.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for wrong in (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", 3):
            with pytest.raises(InputError, match="'local'"), running(client=wrong):
                pass
