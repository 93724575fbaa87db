import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shop():
    """600 made-up customers in four segments, with ids and gaps."""
    from examples.make_customers import customers

    return customers().head(600)


@pytest.fixture(scope="session")
def segments(shop):
    import clusterjury as cj

    return cj.cluster(shop, id="customer_id", describe="region")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
