"""The figures of a latent class analysis."""

from clusterjury.evidence.columns import Residual
from clusterjury.models.survey.estimates import Estimate, WaldTest
from clusterjury.records.clustering import Clustering
from clusterjury.runtime.stored import stored

SCOPE = (
    "These figures describe one maximum-likelihood mixture, unmerged, whose columns are "
    "independent within a class. Its classes need not be separate clusters."
)


@stored("survey.fit", eq=True)
class FitRow:
    """One line of the table of fits. Lower is better for each information criterion."""

    k: int
    log_likelihood: float
    parameters: int
    aic: float
    bic: float
    adjusted_bic: float
    entropy: float | None
    """From 0, where the classes cannot be told apart, to 1."""
    smallest_class: float
    replications: int
    """How many starts reached this likelihood."""
    p_value: float | None = None
    """Of the bootstrap test of k - 1 classes against k."""


@stored("survey.figures", eq=True)
class SurveyRecord:
    k: int
    n: float
    """The number of rows; under sampling weights, the effective number."""
    fits: tuple[FitRow, ...]
    shares: tuple[Estimate, ...]
    profiles: tuple[Estimate, ...]
    classification: tuple[tuple[float, ...], ...]
    """[true class, assigned class]: the estimated chances of each assignment."""
    covariates: tuple[Estimate, ...]
    """Log odds against class 0."""
    covariate_tests: tuple[WaldTest, ...]
    outcomes: tuple[Estimate, ...]
    outcome_tests: tuple[WaldTest, ...]
    notes: tuple[str, ...]
    residuals: tuple[Residual, ...]
    n_rows: float
    is_effective: bool
    """Whether sampling weights make `n` an effective number."""
    ordinal: tuple[str, ...]
    """The items that follow the adjacent-category logit model."""
    scope: str = SCOPE


@stored("survey")
class SavedSurvey:
    figures: SurveyRecord
    classes: Clustering
