"""The Gibbs sampler of Neve, De Nicolao and Marchesi, section III."""

from typing import Any

import numpy as np

from ....models.arrays import Array
from ....models.compiled.graphs import model_graph
from ....models.population.solver.kalman import Terms
from ....models.population.solver.marginal import shared_posterior
from ....models.population.solver.subjects import condition, draw_own_curves
from .densities import Conditional, Point, mode
from .step import PopulationStep

_VARIANCES = ("lambda2_typical", "lambda2_shift")


class ConjugateGibbs(PopulationStep):
    """The paper's sampler for `PopulationGP.classic`, started at the empirical Bayes estimate.

    It draws the typical curve's innovations w̄ with the shifts integrated out, and then
    1/λ̄² ~ Gamma(g₁ + rank/2, g₂ + w̄ᵀw̄/2); then likewise the shifts' w̃ and 1/λ̃². The rank counts
    distinct times, where the paper has n. The g are read from the model's priors.

    The two curve draws of a sweep are not a joint draw, so they are not recorded.
    """

    name = "conjugate_gibbs"

    def __init__(self, vars: Any = None, *, model: Any = None, blocked: bool = True) -> None:
        super().__init__(vars, model=model)
        model = self.graphs.model
        for value in self.vars:
            name = model.values_to_rvs[value].name
            if value.name in self.free and (
                name not in _VARIANCES or value.name != f"{name}_log__"
            ):
                raise ValueError(_refusal(name))
        others = [rv for rv in model.basic_RVs if rv is not self.graphs.observed]
        self._prior = model_graph(model, "prior", lambda: [model.logp(others + model.potentials)])
        self._likelihood = model_graph(
            model, "likelihood", lambda: [model.logp(self.graphs.observed)]
        )
        self._read_priors(model.initial_point())

    def _read_priors(self, point: Point) -> None:
        """Find each (g₁, g₂). In x = log λ², a conjugate log prior is -g₁ x - g₂ exp(-x) + const.

        The density is probed, not the graph, so that a Potential counts as part of the prior.
        """
        self.bind(point)
        self.gammas = {}
        grid = np.linspace(-3, 3, 7)
        design = np.column_stack([-grid, -np.exp(-grid), np.ones(len(grid))])
        for name in self.free:
            prior = Conditional(self._prior, self.graphs.names, [name], point)
            heights = []
            for move in (0.0, 1.0):  # the prior may not depend on the other variance
                prior.load(point | {other: np.asarray(point[other] + move) for other in self.free})
                heights.append([prior(point[name] + x) for x in grid])
            heights = np.nan_to_num(np.array(heights).T, neginf=-1e100)
            fitted = np.linalg.lstsq(design, heights)[0]
            close = {"rtol": 1e-9, "atol": 1e-9 * (1 + np.abs(heights).max())}
            conjugate = np.allclose(design @ fitted, heights, **close)
            conjugate &= np.allclose(fitted[:2, 0], fitted[:2, 1], **close)
            if not (conjugate and self._is_variance(name, point)):
                raise ValueError(_refusal(name.removesuffix("_log__")))
            self.gammas[name] = fitted[0, 0], max(fitted[1, 0], 0.0) * np.exp(point[name])

    def _is_variance(self, name: str, point: Point) -> bool:
        """Whether four times this variable doubles its curve's SD and changes nothing else."""
        y, _, terms = self.terms_at(point)
        new_y, _, new = self.terms_at(point | {name: np.asarray(point[name] + np.log(4))})
        field = "basis_sd" if name.startswith(_VARIANCES[0]) else "scale"
        expected = terms._replace(**{field: 2 * getattr(terms, field)})
        pairs = zip((y, *expected), (new_y, *new), strict=True)
        return terms.effects.size == 0 and all(np.allclose(a, b, atol=0) for a, b in pairs)

    def begin(self, point: Point) -> Point:
        self._read_priors(point)
        density = Conditional(self.graphs.density, self.graphs.names, self.free, point)
        likelihood = Conditional(self._likelihood, self.graphs.names, self.free, point)
        likelihood.load(point)
        # The likelihood is flat as a variance nears 0, so the search sets out from the mode.
        return point | density.values(mode(likelihood, mode(density, density.load(point))))

    def sweep(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        point = self.with_new_depths(point, self.rng)
        for name, (shape, rate) in self.gammas.items():
            y, _, terms = self.terms_at(point)
            # w̄ / λ̄, or else the first half of drawing the shifts with it integrated out.
            normals = np.append(self.rng.standard_normal(len(terms.basis_sd)), 1.0)
            shared = shared_posterior(terms, y) @ normals
            if name.startswith(_VARIANCES[0]):
                rank, squares = len(shared), shared @ shared
            else:
                rank, squares = self._shifts(terms, y - terms.basis @ (terms.basis_sd * shared))
            rate = rate + 0.5 * np.exp(point[name]) * squares
            point = point | {name: np.asarray(np.log(rate / self.rng.gamma(shape + rank / 2)))}
        return point, [{}]

    def _shifts(self, terms: Terms, residual: Array) -> tuple[int, float]:
        """The length and the squared norm of a draw of w̃ / λ̃, given the typical curve.

        With shifts D w, K = D Dᵀ, a prior draw w₀ and noise v₀, the draw is w₀ + Dᵀ α, where
        α = V⁻¹ (residual - D w₀ - v₀). Its squared norm is w₀ᵀw₀ + αᵀ (2 D w₀ + K α).
        """
        normals = self.rng.standard_normal(len(residual))
        prior, used = draw_own_curves(terms, normals)
        noise = np.sqrt(terms.noise) * self.rng.standard_normal(len(residual))
        solved, _, correction, _ = condition(terms, (residual - prior - noise)[:, None], 0)
        return used.sum(), (normals[used] ** 2).sum() + solved[:, 0] @ (
            2 * prior + correction[:, 0]
        )


def _refusal(name: str) -> str:
    return (
        f"ConjugateGibbs cannot sample {name}, whose prior is not conjugate. It needs the two "
        "variances of PopulationGP.classic with inverse-gamma priors. Use PopulationGibbs instead"
    )
