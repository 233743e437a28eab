"""The Gibbs sampler of Neve, De Nicolao and Marchesi, section III."""

from typing import Any

import numpy as np

from ....models.arrays import Array
from ....models.compiled.graphs import model_graph
from ....models.population.solver import Terms, draw_own, shared_posterior, smooth_own
from .densities import Conditional, Point, mode
from .step import PopulationStep, Step

_TYPICAL, _SHIFT = "lambda2_typical_log__", "lambda2_shift_log__"


class ConjugateGibbs(PopulationStep):
    """The paper's sampler for `PopulationGP.classic`, started at the empirical Bayes estimate.

    It draws the typical curve's innovations w̄ with the shifts integrated out, and then
    1/λ̄² ~ Gamma(g₁ + rank/2, g₂ + w̄ᵀw̄/2); then likewise the shifts' w̃ and 1/λ̃². The rank counts
    distinct times, where the paper has n. The g are read from the model's priors.

    The two curve draws of a sweep are not a joint draw, so they are not recorded.
    """

    name = "conjugate_gibbs"

    def __init__(self, vars: Any = None, **options: Any) -> None:
        super().__init__(vars, **options)
        model, observed = self.graphs.model, self.graphs.observed
        for value in self.vars:
            if value.name not in (_TYPICAL, _SHIFT, self.depth):
                raise ValueError(_refusal(model.values_to_rvs[value].name))
        others = [rv for rv in model.basic_RVs if rv is not observed]
        self._prior = model_graph(model, "prior", lambda: [model.logp(others + model.potentials)])
        self._likelihood = model_graph(model, "likelihood", lambda: [model.logp(observed)])
        self.bind(model.initial_point())

    def bind(self, point: Point) -> None:
        super().bind(point)
        self.bound = self.terms_at = self.graphs.bind_terms()
        _, _, terms = self.terms_at(point)
        self._places = np.argsort(terms.order)  # so that no draw depends on the source's order
        self._read_priors(point)

    def _read_priors(self, point: Point) -> None:
        """Find each (g₁, g₂). In x = log λ², a conjugate log prior is -g₁ x - g₂ exp(-x) + const.

        The density is probed, not the graph, so that a Potential counts as part of the prior.
        """
        self.gammas = {}
        grid = np.linspace(-3, 3, 7)
        design = np.column_stack([-grid, -np.exp(-grid), np.ones(len(grid))])
        for name in self.free:
            prior = Conditional(self._prior, self.graphs.names, [name], point)
            log_priors = []
            for move in (0.0, 1.0):  # the prior may not depend on the other variance
                prior.load(point | {other: np.asarray(point[other] + move) for other in self.free})
                log_priors.append([prior(point[name] + x) for x in grid])
            log_priors = np.nan_to_num(np.array(log_priors).T, neginf=-1e100)
            fitted, *_ = np.linalg.lstsq(design, log_priors)
            close = {"rtol": 1e-9, "atol": 1e-9 * (1 + np.abs(log_priors).max())}
            conjugate = np.allclose(design @ fitted, log_priors, **close)
            conjugate &= np.allclose(fitted[:2, 0], fitted[:2, 1], **close)
            if not (conjugate and self._is_variance(name, point)):
                raise ValueError(_refusal(name.removesuffix("_log__")))
            shape, rate, _ = fitted[:, 0]
            self.gammas[name] = shape, max(rate, 0.0) * np.exp(point[name])

    def _is_variance(self, name: str, point: Point) -> bool:
        """Whether four times this variable doubles its curve's SD and changes nothing else."""
        y, _, terms = self.terms_at(point)
        new_y, _, new = self.terms_at(point | {name: np.asarray(point[name] + np.log(4))})
        field = "basis_sd" if name == _TYPICAL else "scale"
        expected = terms._replace(**{field: 2 * getattr(terms, field)})
        pairs = zip((y, *expected), (new_y, *new), strict=True)
        return terms.effects.size == 0 and all(np.allclose(a, b, atol=0) for a, b in pairs)

    def begin(self, point: Point, chosen: Point) -> Point:
        log_density = Conditional(self.graphs.log_density, self.graphs.names, self.free, point)
        likelihood = Conditional(self._likelihood, self.graphs.names, self.free, point)
        likelihood.load(point)
        # The likelihood is flat as a variance nears 0, so the search sets out from the mode.
        estimate = mode(likelihood, mode(log_density, log_density.load(point)))
        return point | log_density.values(estimate) | chosen

    def sweep(self, point: Point) -> Step:
        point = self.with_new_depths(point, self.rng)
        for name, (shape, rate) in self.gammas.items():
            y, _, terms = self.terms_at(point)
            # w̄ / λ̄, or else the first half of drawing the shifts with it integrated out.
            shared = shared_posterior(terms, y).draw(self.rng)
            if name == _TYPICAL:
                rank = len(shared)
                squares = shared @ shared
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
        normals, noise = self.rng.standard_normal((2, len(residual)))[:, self._places].copy()
        prior, w = draw_own(terms, normals)
        missed = smooth_own(terms, residual - prior - np.sqrt(terms.noise) * noise)
        return len(w), float(w @ w + missed.solved @ (2 * prior + missed.mean))


def _refusal(name: str) -> str:
    return (
        f"ConjugateGibbs cannot sample {name}, whose prior is not conjugate. It needs the two "
        "variances of PopulationGP.classic with inverse-gamma priors. Use PopulationGibbs instead"
    )
