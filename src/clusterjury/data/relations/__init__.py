"""Values on pairs of ids: ratings, counts or edges."""
