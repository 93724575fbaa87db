"""Write the made-up files that the guides use: `python -m examples.make_data FOLDER`."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

from examples.make_cells import cells
from examples.make_customers import REGIONS, customers

REQUESTS = [
    ("I forgot|Please reset|I cannot enter|The app rejects", "my password|my login|the passcode"),
    (
        "Where is|Nobody delivered|The courier lost|I want to track",
        "my parcel|the package|my order",
    ),
    ("Please refund|You charged twice for|I overpaid", "the invoice|this bill|my subscription"),
]
ENDINGS = ["", " today", " again", ", sadly", " this week", ", thanks"]


def shoppers(rng, n=1000):
    """One skewed population, as most shops have."""
    keen, rich = rng.normal(size=(2, n))
    visits = np.exp(2.5 + 0.6 * keen + rng.normal(0, 0.3, n)).round(1)
    return pl.DataFrame(
        {
            "shopper_id": [f"S{number:04}" for number in range(n)],
            "days_away": np.exp(3.5 - 0.6 * keen + rng.normal(0, 0.6, n)).round(),
            "visits": visits,
            "spend": (visits * np.exp(3 + 0.6 * rich)).round(2),
            "region": rng.choice(REGIONS, n),
            "bought": rng.random(n) < 1 / (1 + np.exp(2 - 1.5 * keen)),
        }
    )


def answers(rng, n=400):
    """Three classes of respondents. 99 is "no answer"."""
    classes = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    chances = np.where(np.arange(6) // 2 == classes[:, None], 0.9, 0.1)
    items = np.where(rng.random((n, 6)) < 0.02, 99, rng.random((n, 6)) < chances)
    names = ["walks", "cycles", "reads", "paints", "cooks", "bakes"]
    return pl.DataFrame(items, names).with_columns(
        respondent=np.arange(n),
        age=rng.normal(35 + 6 * classes, 9).round(),
        income=rng.normal(30 + 4 * classes, 8).round(1),
    )


def ratings(rng):
    """Three tastes and two kinds of film."""
    user, item = np.nonzero(rng.random((150, 40)) < 0.5)
    means = np.array([[4.5, 1.5], [1.5, 4.5], [3, 3]])[user % 3, item % 2]
    stars = rng.normal(means, 0.6).round().clip(1, 5).astype(int)
    return pl.DataFrame({"user": user, "item": item, "rating": stars})


def messages(rng, n=240):
    """Three kinds of request, with a stand-in for an embedding."""
    kinds = rng.integers(3, size=n)
    parts = ([rng.choice(part.split("|")) for part in REQUESTS[kind]] for kind in kinds)
    texts = [" ".join(each) + rng.choice(ENDINGS) for each in parts]
    vectors = rng.normal(rng.normal(size=(3, 48))[kinds])
    return pl.DataFrame({"message": texts, "embedding": vectors})


def posts(inbox):
    """Longer documents: each joins several messages of one kind."""
    kinds = [
        [x for x in inbox["message"] if x.startswith((*starts.split("|"),))]
        for starts, _ in REQUESTS
    ]
    bodies = [". ".join(own[at : at + 4]) for at in range(50) for own in kinds]
    return pl.DataFrame({"subject": [body.split(".")[0] for body in bodies], "body": bodies})


def edges(rng):
    """Three communities of 40 nodes."""
    homes = np.arange(120) % 3
    linked = rng.random((120, 120)) < np.where(homes[:, None] == homes, 0.35, 0.02)
    return pl.DataFrame(np.argwhere(np.triu(linked, 1)), ["source", "target"])


def write(folder):
    rng, shop = np.random.default_rng(0), customers()
    movers = np.where(rng.random(shop.height) < 0.1, rng.permutation(shop.height), range(1500))
    stars, crowd, inbox = ratings(rng), shoppers(rng, 1200), messages(rng)
    tables = {
        "customers": shop,
        "new": customers(1).head(200),
        "next-year": shop[movers].with_columns(shop["customer_id"]),
        "shoppers": crowd.head(1000),
        "new-shoppers": crowd.tail(200),
        "answers": answers(rng),
        "ratings": stars,
        "pairs": stars.drop("rating").head(3),
        "messages": inbox.drop("embedding"),
        "posts": posts(inbox),
        "edges": edges(rng),
        "events/1": shop.head(750),
        "events/2": shop.tail(750),
    }
    (folder / "events").mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
    inbox.write_parquet(folder / "messages.parquet")
    np.save(folder / "messages.npy", inbox["embedding"].to_numpy())
    if find_spec("anndata"):
        cells().write_h5ad(folder / "cells.h5ad")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
