"""`load`: open a saved model of any kind."""

from typing import Any

from clusterjury.api.result import Result
from clusterjury.records import archive
from clusterjury.records.clustering import Clustering
from clusterjury.records.survey import SavedSurvey
from clusterjury.runtime.errors import InputError
from clusterjury.runtime.files import PathLike


def load(path: PathLike) -> Any:
    """The result that `save` wrote to `path`. Nothing in the file is run."""
    record = archive.read(path)
    model: Any = Result(record) if isinstance(record, Clustering) else record
    if isinstance(record, SavedSurvey):
        from clusterjury.api.survey import Survey

        model = Survey(record.figures, Result(record.classes))
    if not hasattr(model, "save"):
        raise InputError(f"{path} holds no result; save the model again.")
    with archive.distrusting(name=path):  # Showing it reads all but the predictors.
        model.to_dict()
        str(model)
    return model
