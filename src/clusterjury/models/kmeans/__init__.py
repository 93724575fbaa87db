"""Weighted k-means that escapes bad optima by adding centres and merging them away again."""

from clusterjury.models.kmeans.fit import Centres, KMeansFit, fit_kmeans, nearest_centres

__all__ = ["Centres", "KMeansFit", "fit_kmeans", "nearest_centres"]
