"""A mixture of multivariate Student distributions: the adaptive sampler's proposal density."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri, softmax

from pde_dci._types import Array, Indices
from pde_dci.bayes.low_rank_gaussian import LowRankGaussian
from pde_dci.bayes.mcmc.kernel import LEARNED_COVARIANCE_DIMENSION
from pde_dci.bayes.modes import Mode
from pde_dci.densities.mixture import fit_mixture

_PRIOR_WEIGHT = 0.03
_STACKED_DIMENSION = 60  # Up to this, all components' matrices are applied in one product.
_FIT_SAMPLE_SIZE = 4000


@dataclass(frozen=True, eq=False)
class StudentMixture:
    """Each Student component has the location and the scale matrix of one of `components`.

    The first is the prior's, and the first `fixed_count` are never refitted.
    """

    components: list[LowRankGaussian]
    weights: Array
    fixed_count: int

    @classmethod
    def from_modes(cls, modes: list[Mode]) -> StudentMixture:
        prior = LowRankGaussian.from_mean(np.zeros_like(modes[0].gaussian.mean))
        masses = 0.7 * softmax([mode.log_mass for mode in modes]) + 0.3 / len(modes)
        weights = np.array([_PRIOR_WEIGHT, *(1 - _PRIOR_WEIGHT) * masses])
        return cls([prior, *(mode.gaussian for mode in modes)], weights, len(weights))

    def apply_sqrt(self, indices: Indices, rows: Array) -> Array:
        """Multiply each row by the square root of the scale matrix of its component."""
        if self._stacked_roots:
            return (rows[:, None] @ self._stacked_roots[0][indices])[:, 0]
        pairs = zip(indices, rows[:, None], strict=True)
        return np.concatenate([self.components[i].apply_sqrt(row) for i, row in pairs])

    def draw_points(self, normal: Array, component_uniform: Array, scale_uniform: Array) -> Array:
        """Transform (n, d) normal numbers and two sets of (n,) uniform ones to (n, d) points."""
        indices, nu = sample_categorical(self.weights[None], component_uniform), self._nu
        scales = np.sqrt(nu / chdtri(nu, scale_uniform))
        return self.means[indices] + scales[:, None] * self.apply_sqrt(indices, normal)

    def draw_scales(self, indices: Indices, log_terms: Array, uniform: Array) -> Array:
        """Draw the components' (n, 1) latent scales, conditional on points with these terms."""
        conditional_nu = self._nu + self.means.shape[1]
        squares = self._nu * np.exp(2 * (self._log_constants[indices] - log_terms) / conditional_nu)
        return np.sqrt(squares / chdtri(conditional_nu, uniform))[:, None]

    def compute_log_terms(self, z: Array) -> Array:
        """Return the log of each component's weight times its density, (n, m), up to a constant."""
        if self._stacked_roots:
            w = ((z[:, None] - self.means)[:, :, None] @ self._stacked_roots[1])[:, :, 0]
        else:
            w = np.stack([g.apply_inverse_sqrt(z - g.mean) for g in self.components], axis=1)
        exponent = (self._nu + z.shape[1]) / 2
        return self._log_constants - exponent * np.log1p(np.vecdot(w, w) / self._nu)

    def fit_draws(self, positions: Array, overall: LowRankGaussian) -> StudentMixture:
        """Return the fixed components, `overall`, and the clusters of (chains, n, d) draws."""
        d = positions.shape[2]
        z = positions.reshape(-1, d)
        z = z[:: -(-len(z) // _FIT_SAMPLE_SIZE)]
        distinct = np.flatnonzero(np.diff(z[:, 0], prepend=np.inf))
        components = [*self.components[: self.fixed_count], overall]
        if len(distinct) >= 6 * d * (d + 1):
            components += _fit_clusters(z[distinct], np.diff(distinct, append=len(z)), overall)
        weights = equal = np.full(len(components), 1 / len(components))
        log_terms = StudentMixture(components, equal, self.fixed_count).compute_log_terms(z)
        terms = softmax(log_terms, axis=1)
        for _ in range(5):  # Expectation–maximisation, with shrinkage towards equal weights.
            weights = 0.8 * weights * (1 / (terms @ weights) @ terms) / len(z) + 0.2 * equal
        return StudentMixture(components, weights, self.fixed_count)

    @cached_property
    def means(self) -> Array:
        return np.array([component.mean for component in self.components])

    @cached_property
    def _nu(self) -> float:
        """The degrees of freedom."""
        return 5.0 + 2 * self.means.shape[1]

    @cached_property
    def _log_constants(self) -> Array:
        return np.log(self.weights) - [component.log_volume for component in self.components]

    @cached_property
    def _stacked_roots(self) -> tuple[Array, Array] | None:
        """The (m, d, d) square roots of the scale matrices, and their inverses."""
        if (d := self.means.shape[1]) > _STACKED_DIMENSION:
            return None
        return (
            np.array([component.apply_sqrt(np.eye(d)) for component in self.components]),
            np.array([component.apply_inverse_sqrt(np.eye(d)) for component in self.components]),
        )


def sample_categorical(probabilities: Array, uniform: Array) -> Indices:
    """Return a column for each of (n,) uniform numbers, by (n, m) or (1, m) probabilities."""
    return (probabilities[:, :-1].cumsum(axis=1) < uniform[:, None]).sum(axis=1)


def update_gaussian(old: LowRankGaussian, positions: Array) -> LowRankGaussian:
    """Return the moments of (chains, n, d) draws, shrunk towards `old` by their effective size."""
    d = positions.shape[2]
    if d > LEARNED_COVARIANCE_DIMENSION or positions.shape[1] < 2:
        return old
    w = old.apply_inverse_sqrt(positions.reshape(-1, d) - old.mean)
    squared_jumps = (np.diff(w.reshape(positions.shape), axis=1) ** 2).sum(axis=(0, 1))
    effective_size = min(len(w), (squared_jumps / (3 * w.var(axis=0) + 1e-300)).mean())
    weight = effective_size / (effective_size + 2 * d)
    centered = w - w.mean(axis=0)
    factor = np.vstack([np.sqrt(weight / len(w)) * centered, np.sqrt(1 - weight) * np.eye(d)])
    mean = old.mean + weight * old.apply_sqrt(w.mean(axis=0)[None])[0]
    return LowRankGaussian.from_factor(mean, old.apply_sqrt(np.linalg.qr(factor, mode="r")))


def _fit_clusters(z: Array, repeats: Indices, overall: LowRankGaussian) -> list[LowRankGaussian]:
    """The slightly inflated components of a Gaussian mixture fitted to the distinct draws."""
    # A random walk's autocorrelation time is about d, so the penalty per coefficient is too.
    w, penalty = overall.apply_inverse_sqrt(z - overall.mean), z.shape[1] / 2
    fit = fit_mixture(w, repeats / repeats.sum(), penalty)
    means = overall.mean + overall.apply_sqrt(fit.centre + fit.scale * fit.means)
    factors = 1.15 * np.linalg.cholesky(fit.covariances).transpose(0, 2, 1) * fit.scale
    pairs = zip(means, factors, strict=True)
    return [LowRankGaussian.from_factor(mean, overall.apply_sqrt(root)) for mean, root in pairs]
