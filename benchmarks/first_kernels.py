"""Write the list of the kernels that a small table needs, which a first run compiles together."""

import json
import sys
import tempfile
from types import FunctionType

from numba import types
from numba.core.dispatcher import Dispatcher

import clusterjury as cj
from clusterjury.runtime.jit import cache_entry
from clusterjury.selection.tables import FIRST_KERNELS
from examples.make_customers import customers


def name_of(thing):
    return f"{thing.__module__}:{thing.__name__}"


def spelled(kind):
    if isinstance(kind, types.BaseNamedTuple):
        return {name_of(kind.instance_class): list(map(spelled, kind.types))}
    if isinstance(kind, types.Array):
        return f"{spelled(kind.dtype)} {kind.ndim} {kind.layout}{' readonly' * (not kind.mutable)}"
    return "boolean" if kind == types.boolean else kind.name


def callees(kernel):
    function = getattr(kernel, "py_func", kernel)
    found = map(function.__globals__.get, function.__code__.co_names)
    called = [each for each in found if isinstance(each, Dispatcher | FunctionType)]
    return set(called).union(*map(callees, called))


def used():
    """Kernels and their signatures, without those that are compiled into another."""
    with tempfile.TemporaryDirectory() as folder:
        cj.cluster(customers().head(400), id="customer_id").report(f"{folder}/report.html")
    modules = [module for name, module in sys.modules.items() if name.startswith("clusterjury")]
    things = [each for module in modules for each in vars(module).values()]
    kernels = {each for each in things if isinstance(each, Dispatcher) and each.signatures}
    kernels = kernels.difference(*map(callees, kernels))
    return [(each, signature) for each in kernels for signature in each.signatures]


if __name__ == "__main__":
    jobs = sorted(used(), key=lambda job: -cache_entry(*job).stat().st_size)
    lines = (json.dumps([name_of(each), *map(spelled, signature)]) for each, signature in jobs)
    FIRST_KERNELS.write_text("\n".join(lines) + "\n")
