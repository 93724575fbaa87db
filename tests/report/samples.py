import numpy as np
import polars as pl

import clusterjury as cj

MARKUP = "</script><img src=x onerror=document.title=1><!--$\\frac{$ \u4e2d\u6587'\""


def hostile(shop):
    table = shop.with_columns(pl.col("customer_id", "channel", "region") + MARKUP)
    table = table.rename({name: MARKUP + name for name in ("age", "basket", "on_discount")})
    return cj.cluster(table, id="customer_id", describe="region").rename({0: MARKUP})


def many_groups(k, size=6, width=8):
    rng = np.random.default_rng(0)
    return np.repeat(rng.normal(0, 8, (k, width)), size, 0) + rng.normal(size=(k * size, width))
