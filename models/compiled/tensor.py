"""`pytensor.tensor`, untyped: its annotations say that most of its functions return None."""

from typing import Any

import pytensor.tensor

pt: Any = pytensor.tensor
