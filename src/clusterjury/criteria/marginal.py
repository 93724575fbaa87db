"""The Bayesian code length of counts under a Dirichlet prior, in nats."""

import numpy as np
from scipy.special import gammaln

from clusterjury.runtime.arrays import Floats


def dirichlet_costs(counts: Floats, prior: Floats | float) -> Floats:
    """Minus the log marginal likelihood of [..., value] counts. `prior` is for each value."""
    whole = np.broadcast_to(prior, counts.shape[-1]).sum()
    spent = gammaln(counts.sum(axis=-1) + whole) - gammaln(whole)
    return spent - (gammaln(counts + prior) - gammaln(prior)).sum(axis=-1)
