import pytest


@pytest.fixture(scope="session")
def client():
    """Two real worker processes on loopback."""
    pytest.importorskip("distributed")
    from clusterjury.runtime.remote import local_client

    with local_client(2) as client:
        yield client
