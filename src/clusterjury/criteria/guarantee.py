"""A bound on a predictor's error, with what a reader needs to judge it."""

from clusterjury.runtime.stored import stored


@stored("guarantee")
class Guarantee:
    measure: str
    """Such as "mean absolute error". The figures below are all in its units."""
    bound: float
    delta: float
    """The chance that the bound fails, if the assumptions hold."""
    observed: float | None
    """The error on the examples that the bound rests on."""
    baseline: float | None
    """The error there of a predictor that knows no clusters."""
    trivial: float
    """What can be promised without any data."""
    n: float
    method: str
    assumptions: str

    @property
    def vacuous(self) -> bool:
        return self.bound >= self.trivial

    def __str__(self) -> str:
        claim = f"With {100 * (1 - self.delta):g}% confidence, the {self.measure}"
        claim += f" is at most {self.bound:.4g}."
        if self.vacuous:
            return f"{claim} That is vacuous: {self.trivial:.4g} can be promised without data."
        if self.baseline is not None and self.bound >= self.baseline:
            return f"{claim} That does not prove a gain over no clusters ({self.baseline:.4g})."
        return claim
