"""Choose among nested levels of detail by how long each stays the best."""

import math
from collections.abc import Sequence

import numpy as np

LOWEST_PRICE = 0.6
"""About what a split of pure noise pays, and so how far down the shortest code is credited."""
SHARP_PRICE = 1.75
"""A shortest code that is still the best at this price is no step in a tail of small gains."""
LEAST_SPAN = 1.5
PRICE_STEP = 1.02


def most_lasting(options: Sequence[tuple[int, float, float]], widest: float = math.inf) -> int:
    """Of options (k, nats gained, nats spent on labels), the one to put first.

    With labels at their true price the best is the shortest code, which in real data goes on
    splitting for ever smaller gains. A natural level pays far better than anything finer, so it
    wins over a wide range of higher prices. It must also bring half the gain, or one small and
    tight cluster would be the whole story. `widest` is the largest k that could be tried;
    near it, nothing shows whether finer levels would pay.
    """
    ks, gains, costs = (np.array(column) for column in zip(*options, strict=True))
    savings = gains - costs
    best = int(savings.argmax())
    is_cut_short = ks[best] > 0.7 * widest
    if not is_cut_short and ks[(gains - SHARP_PRICE * costs).argmax()] == ks[best]:
        return best
    prices = np.maximum(LOWEST_PRICE * PRICE_STEP ** np.arange(1000), 1)
    worth = gains - prices[:, None] * costs
    winners = worth.argmax(axis=1)
    counted = (worth.max(axis=1) > 0) & (gains[winners] >= gains[best] / 2)
    counted &= (costs[winners] > 0) & ~(is_cut_short & (ks[winners] > 0.7 * widest))
    spans = np.bincount(ks[winners[counted]], minlength=1)
    if PRICE_STEP ** spans.max() < LEAST_SPAN:
        return best
    k = spans.argmax()
    return int(np.where(ks == k, savings, -np.inf).argmax())
