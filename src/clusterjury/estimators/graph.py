"""Graph clustering as a scikit-learn estimator."""

from typing import Any, Self

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from clusterjury.api.cocluster import fit_graph, relation_in
from clusterjury.api.coclusters import CoClusters
from clusterjury.criteria.bounds import Guarantee
from clusterjury.data.ids import Ids
from clusterjury.data.roles import Roles
from clusterjury.estimators.common import seed_from
from clusterjury.runtime.arrays import Floats
from clusterjury.runtime.errors import whole_number
from clusterjury.runtime.tasks import running
from clusterjury.selection.request import Effort, Request


class GraphClustering(ClusterMixin, BaseEstimator):
    """A degree-corrected block model, which predicts the weight between two nodes.

    Parameters
    ----------
    n_clusters : int or None
        None chooses it, and gives one cluster for a random graph.
    directed : bool or None
        None takes it from the data.
    effort : "low", "normal" or "high"
    delta : float
        The chance that the bound may fail.
    random_state : int, NumPy generator or None
    n_jobs : int or None
        Threads; None uses every core. The answer does not depend on it.

    Attributes
    ----------
    labels_ : array with one label for each of `nodes_`, and -1 for a node without edges
    nodes_ : array of ids: in the order of a matrix or NetworkX graph, or else ascending
    n_clusters_ : int
    bound_ : float
        On the root mean squared error of `predict` over all pairs of nodes.
    guarantee_ : Guarantee
        The bound's assumptions, and whether it is vacuous.
    result_ : CoClusters, which can be saved
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        directed: bool | None = None,
        effort: Effort = "normal",
        delta: float = 0.05,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.directed = directed
        self.effort = effort
        self.delta = delta
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` is a square matrix of weights, a list of edges or a NetworkX graph."""
        k = None if self.n_clusters is None else whole_number("n_clusters", self.n_clusters)
        request = Request.of(k, effort=self.effort, seed=seed_from(self.random_state))
        with running(self.n_jobs):
            relation, path = relation_in(X, Roles(), "graph")
            self._fit = fit_graph(relation, request, self.directed, self.delta, path)
        nodes = self._fit.axes[0]
        self.labels_, self.n_clusters_ = nodes.labels.astype(int), nodes.k
        return self

    @property
    def nodes_(self) -> Ids | None:
        return self._fit.axes[0].ids

    @property
    def result_(self) -> CoClusters:
        return self._fit.result

    @property
    def bound_(self) -> float | None:
        return self.result_.bound

    @property
    def guarantee_(self) -> Guarantee | None:
        return self.result_.guarantee

    def predict(self, X: Any) -> Floats:
        """The expected weight of each pair of nodes in `X`."""
        check_is_fitted(self)
        with running(self.n_jobs):
            return self.result_.predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
