"""What a target dose aims at: a response that is linear in the curve's control and its plateau."""

from typing import Any, NamedTuple

import pymc as pm


class Aim(NamedTuple):
    """The response `level` + `control` × the control's + `plateau` × the plateau's."""

    level: float = 0.0
    control: float = 0.0
    plateau: float = 0.0

    @classmethod
    def effect(cls, fraction: float) -> Aim:
        """That of an ECx: a `fraction` of the way from the control to the plateau."""
        if not 0 < fraction < 1:
            raise ValueError(f"a fraction of the effect must lie between 0 and 1, not {fraction}")
        return cls(0.0, 1 - fraction, fraction)

    @property
    def data(self) -> dict[str, float]:
        return {f"aim_{name}": float(x) for name, x in self._asdict().items()}

    def declared(self, control: Any, plateau: Any) -> Any:
        """The response, from data of the current model, so that one graph serves every aim."""
        level, on_control, on_plateau = (pm.Data(*x) for x in self.data.items())
        return level + on_control * control + on_plateau * plateau
