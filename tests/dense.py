"""Dense textbook formulas, independent of the library, that its answers are tested against."""

import numpy as np
from scipy.linalg import block_diag, expm
from scipy.special import softmax

from posology.models.population.solver.kalman import Terms


def step(poles, h):
    """T and Q from the exponential of the differential Lyapunov equation. Poles may be complex."""
    drift, eye = np.array([[poles[0], 1], [0, poles[1]]]), np.eye(2)
    lyapunov = np.zeros((5, 5), drift.dtype)
    lyapunov[:4, :4] = np.kron(drift, eye) + np.kron(eye, drift)
    lyapunov[3, 4] = 1
    # SciPy's shortcut for triangular matrices loses digits when the poles nearly meet.
    both = expm(block_diag(drift.T, lyapunov) * h)
    return both[:2, :2].T, both[2:6, 6].reshape(2, 2)


def gamma(s, t, poles, initial):
    """The paper's γ(s, t), for every pair."""
    result = np.zeros((len(s), len(t)), np.result_type(*poles, np.asarray(initial), float))
    for i, j in np.ndindex(result.shape):
        move, noise = step(poles, min(s[i], t[j]))
        state = move @ initial @ move.T + noise
        result[i, j] = (step(poles, abs(s[i] - t[j]))[0] @ state)[0, 0]
    return result


def wiener(s, t):
    low, high = np.minimum.outer(s, t), np.maximum.outer(s, t)
    return low**3 / 3 + (high - low) * low**2 / 2


def double_pole(s, t, a=2.0):
    """γ for both poles at -a from a zero state: the stationary one less what x(0) explains."""

    def row(x):
        return np.stack([np.exp(-a * x), x * np.exp(-a * x)], axis=1)

    gap = np.abs(np.subtract.outer(s, t))
    stationary = np.array([[1 / (4 * a**3), 1 / (4 * a**2)], [1 / (4 * a**2), 1 / (2 * a)]])
    return (1 + a * gap) * np.exp(-a * gap) / (4 * a**3) - row(s) @ stationary @ row(t).T


def own_covariance(terms, shift=None):
    """Var(Z b + s x)."""
    subject = terms.subject[:, None] == terms.subject
    profile = subject & (terms.profile[:, None] == terms.profile)
    if shift is None:
        shift = gamma(terms.time, terms.time, terms.poles, (terms.initial + terms.initial.T) / 2)
    effects = terms.effects @ terms.effects.T
    return subject * effects + profile * np.outer(terms.scale, terms.scale) * shift


def covariance(terms, shift=None):
    shared = terms.basis * terms.basis_sd
    return shared @ shared.T + own_covariance(terms, shift) + np.diag(terms.noise)


def log_normal(y, cov):
    return -0.5 * (
        len(y) * np.log(2 * np.pi) + np.linalg.slogdet(cov)[1] + y @ np.linalg.solve(cov, y)
    )


def random_terms(seed, twins=False):
    """A random design: uneven subjects, nested profiles, repeated and zero times, any order."""
    rng = np.random.default_rng(seed)
    n, p, q = rng.integers(1, 6 if twins else 13), rng.integers(0, 5), rng.integers(0, 3)
    time = rng.choice([0.0, 1e-7, *rng.uniform(0, 3, 6)], n)
    subject = np.zeros(n, int) if twins else rng.integers(0, 4, n)
    rows = [subject, rng.integers(0, 2, n), time, rng.normal(size=(n, p))]
    rows += [rng.normal(size=(n, q)), rng.uniform(0.3, 2, n), rng.uniform(0.01, 0.5, n)]
    if twins:
        rows = [np.concatenate([column] * 4) for column in rows]
        rows[0] = np.repeat(np.arange(4), n)
        odd = rows[rng.integers(1, 7)]  # the third subject differs in one thing
        odd[2 * n] += 1
    subject, profile, time, basis, effects, scale, noise = rows
    if not twins:
        basis *= rng.integers(0, 2, (4, p))[subject]  # columns that only some subjects use
    pole = -rng.uniform(0.1, 6)
    poles = np.array([pole, rng.choice([pole, pole * (1 + 1e-9), -rng.uniform(0, 6), 0.0])])
    root = rng.normal(size=(2, 2)) * rng.integers(0, 2)
    order = np.lexsort((time, profile, subject))
    sd = rng.uniform(0.1, 3, p)
    terms = Terms(
        order, subject, profile, time, basis, sd, effects, scale, noise, poles, root @ root.T
    )
    return terms, rng.normal(size=len(time))


class Paper:
    """The paper's model for a table of samples, with quadrature over its two variances."""

    def __init__(self, table, prior=(1.0, 1e4), cv=0.1):
        self.y, self.subject = table["concentration"].to_numpy(), table["subject"].to_numpy()
        self.u = np.log1p(table["time"].to_numpy())
        self.prior = prior
        self.noise = (cv * self.y) ** 2
        self.typical = wiener(self.u, self.u)
        self.shift = double_pole(self.u, self.u) * (self.subject[:, None] == self.subject)

    def covariance(self, typical, shift):
        return typical * self.typical + shift * self.shift + np.diag(self.noise)

    def log_posterior(self, logs):
        """In the logs of the two variances, under Gamma(shape, rate) priors on their inverses."""
        prior = -self.prior[0] * logs - self.prior[1] * np.exp(-logs)
        return log_normal(self.y, self.covariance(*np.exp(logs))) + prior.sum()

    def quadrature(self, points=25):
        """Nodes (the two log variances) and their weights, on a grid that finds the posterior."""
        centre, width = np.full(2, 8.0), np.full(2, 8.0)
        for _ in range(3):
            axes = [c + w * np.linspace(-1, 1, points) for c, w in zip(centre, width, strict=True)]
            nodes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
            weights = softmax([self.log_posterior(node) for node in nodes])
            centre = weights @ nodes
            width = 7 * np.sqrt(weights @ (nodes - centre) ** 2 + (width / points) ** 2 / 3)
        return nodes[weights > 1e-7], weights[weights > 1e-7] / weights[weights > 1e-7].sum()

    def curve(self, typical, shift, times, subject=None):
        """The mean and covariance of the typical curve or a subject's, given the variances."""
        u = np.log1p(times)
        cross, prior = typical * wiener(u, self.u), typical * wiener(u, u)
        if subject is not None:
            cross = cross + shift * double_pole(u, self.u) * (self.subject == subject)
            prior = prior + shift * double_pole(u, u)
        gain = np.linalg.solve(self.covariance(typical, shift), cross.T).T
        return gain @ self.y, prior - gain @ cross.T
