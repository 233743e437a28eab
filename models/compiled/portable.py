"""Let the standard pickle carry PyMC models, which hold functions that it cannot name."""

from typing import Any

import cloudpickle


class Portable:
    def __getstate__(self) -> Any:
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))
