"""Let the standard pickle carry PyMC models, which hold functions that it cannot name."""

from typing import Any, Self

import cloudpickle


class Portable:
    def __getstate__(self) -> Any:
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def __copy__(self) -> Self:
        vars(twin := object.__new__(type(self))).update(vars(self))
        return twin
