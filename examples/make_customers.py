"""Write a made-up table of shop customers: `python examples/make_customers.py customers.csv`."""

import sys
from pathlib import Path

import numpy as np
import polars as pl

CHANNELS = ["app", "web", "store"]
PLANS = ["free", "plus", "premium"]
REGIONS = ["north", "south", "east", "west"]
# Rows, age, orders a year, basket, share bought on discount, channel odds, plan odds.
SEGMENTS = [
    (560, 27, 9, 24, 0.55, [0.85, 0.12, 0.03], [0.90, 0.08, 0.02]),
    (420, 41, 34, 68, 0.22, [0.15, 0.78, 0.07], [0.10, 0.80, 0.10]),
    (320, 67, 14, 38, 0.12, [0.02, 0.08, 0.90], [0.75, 0.22, 0.03]),
    (200, 49, 5, 210, 0.04, [0.20, 0.50, 0.30], [0.03, 0.12, 0.85]),
]


def customers(seed=0):
    rng = np.random.default_rng(seed)
    parts = [
        pl.DataFrame(
            {
                "age": rng.normal(age, 5.5, n).round().clip(18).astype(int),
                "orders_per_year": rng.poisson(orders, n),
                "basket": [f"${value:.2f}" for value in rng.normal(basket, basket / 6, n)],
                "on_discount": [f"{x:.0%}" for x in rng.beta(40 * deals, 40 * (1 - deals), n)],
                "channel": rng.choice(CHANNELS, n, p=channels),
                "plan": rng.choice(PLANS, n, p=plans),
                "region": rng.choice(REGIONS, n),
            }
        )
        for n, age, orders, basket, deals, channels, plans in SEGMENTS
    ]
    table = pl.concat(parts)
    table = table[rng.permutation(table.height)]
    gaps = {
        name: pl.when(pl.Series(rng.random(table.height) > share)).then(pl.col(name))
        for name, share in {"age": 0.06, "plan": 0.03}.items()
    }
    ids = pl.Series("customer_id", [f"C{number:05}" for number in range(1, table.height + 1)])
    return table.with_columns(**gaps).insert_column(0, ids)


if __name__ == "__main__":
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "customers.csv")
    path.parent.mkdir(parents=True, exist_ok=True)
    customers().write_csv(path)
