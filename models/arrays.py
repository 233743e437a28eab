"""The type of a NumPy array of anything."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
