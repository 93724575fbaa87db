"""Names for the arrays that pass between layers.

They tell the reader the element type without having it checked, since NumPy's stubs misstate it
for everyday calls such as a weighted `bincount`.
"""

from typing import Any

from numpy.typing import NDArray

Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]
