"""Choose among nested levels of detail by how long each stays the best."""

from collections.abc import Sequence

import numpy as np

LOWEST_PRICE = 0.6
"""About what a split of pure noise pays, and so how far down the shortest code is credited."""


def most_lasting(options: Sequence[tuple[int, float, float]]) -> int:
    """Of options (k, nats gained, nats spent on labels), the one to put first.

    With labels at their true price the best is the shortest code, which in real data goes on
    splitting for ever smaller gains. A natural level pays far better than anything finer, so it
    wins over a wide range of higher prices. It must also bring half the gain, or one small and
    tight cluster would be the whole story.
    """
    ks, gains, costs = (np.array(column) for column in zip(*options, strict=True))
    savings = gains - costs
    prices = np.maximum(LOWEST_PRICE * 1.02 ** np.arange(1000), 1)
    worth = gains - prices[:, None] * costs
    winners = worth.argmax(axis=1)
    counted = (worth.max(axis=1) > 0) & (gains[winners] >= gains[savings.argmax()] / 2)
    counted &= costs[winners] > 0
    if not counted.any():
        return int(savings.argmax())
    k = np.bincount(ks[winners[counted]]).argmax()
    return int(np.where(ks == k, savings, -np.inf).argmax())
