"""Effect sizes, from rows repeated by their weights."""

import math
from statistics import fmean, pvariance


def cohens_d(inside, outside):
    return (fmean(inside) - fmean(outside)) / math.sqrt(
        (pvariance(inside) + pvariance(outside)) / 2
    )


def cohens_h(inside, outside):
    return 2 * (math.asin(math.sqrt(fmean(inside))) - math.asin(math.sqrt(fmean(outside))))
