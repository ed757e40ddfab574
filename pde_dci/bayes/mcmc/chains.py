"""The draws of Markov chains, with their diagnostics."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from pde_dci import parallel
from pde_dci._limits import MAX_ARRAY_VALUES, MAX_DRAW_VALUES
from pde_dci._types import Array, Seed
from pde_dci._validation import validate_integer
from pde_dci.bayes.mcmc import diagnostics, plots
from pde_dci.bayes.posterior import Posterior
from pde_dci.distributions.gaussian import compute_sample_covariance
from pde_dci.execution.evaluation import evaluate
from pde_dci.report import Attachment, Check, Report, Table

_RHAT_THRESHOLD = 1.01
_ESS_THRESHOLD = 400
_PREDICTED_VALUE_BUDGET = 5 * 10**7


@dataclass(frozen=True, eq=False, kw_only=True)
class Chains:
    """The result of `sample`.

    Attributes:
        posterior: The distribution that was sampled.
        draws: (chains, draws, d), without the warm-up.
        log_likelihood: (chains, draws).
        acceptance: (chains,). The fraction of proposals that were accepted.
        solves: The solves of all steps, warm-up included. One with its adjoint counts once.
        failures: The proposals at which the model raised or was not finite. None was accepted.
        settings: The method and the sizes.
        seed: The seed that reproduces the run.
    """

    posterior: Posterior = field(repr=False)
    draws: Array = field(repr=False)
    log_likelihood: Array = field(repr=False)
    acceptance: Array
    solves: int
    failures: int
    settings: Mapping[str, Any]
    seed: int

    @property
    def pooled(self) -> Array:
        """All the draws, (chains × draws, d)."""
        return self.draws.reshape(-1, self.draws.shape[2])

    @property
    def mean(self) -> Array:
        """The (d,) posterior means."""
        return self.pooled.mean(axis=0)

    @property
    def std(self) -> Array:
        """The (d,) posterior standard deviations."""
        return self.pooled.std(axis=0, ddof=1)

    @property
    def covariance(self) -> Array:
        """The (d, d) posterior covariance."""
        return compute_sample_covariance(self.pooled)

    def quantile(self, probabilities: ArrayLike) -> Array:
        """Return the (p, d) quantiles at p `probabilities`, or (d,) at a scalar."""
        return np.quantile(self.pooled, np.asarray(probabilities, float), axis=0)

    @cached_property
    def standard_error(self) -> Array:
        """The Monte Carlo error of `mean`, (d,)."""
        return self.std / np.sqrt(diagnostics.compute_mean_ess(self.draws))

    @cached_property
    def rhat(self) -> Array:
        """Rank-normalised split R-hat, (d,)."""
        return diagnostics.compute_rhat(self.draws)

    @cached_property
    def ess(self) -> Array:
        """The bulk effective sample size, (d,), of the pooled chains."""
        return diagnostics.compute_bulk_ess(self.draws)

    @cached_property
    def tail_ess(self) -> Array:
        """The effective sample size for the 5% and 95% quantiles, (d,)."""
        return diagnostics.compute_tail_ess(self.draws)

    @property
    def mixed(self) -> bool:
        """Whether every R-hat is at most 1.01, and every effective sample size at least 400."""
        return all(check.passed for check in check_convergence(self) if check.required)

    def thinned(self, n: int) -> Array:
        """Return at most `n` draws, (n, d), evenly spaced along the chains."""
        pooled = self.pooled
        n = min(validate_integer(n, "n", maximum=MAX_ARRAY_VALUES), len(pooled))
        return pooled[np.linspace(0, len(pooled) - 1, n).astype(int)]

    def predictive(self, n: int = 400, rng: Seed = None, comm: parallel.Comm = None) -> Array:
        """Sample the posterior predictive distribution.

        Args:
            n: The number of evenly spaced draws at which the model is solved.
            rng: A seed or a Generator, for the noise.
            comm: The ranks that divide the solves; by default all.

        Returns:
            The (n, k) outputs plus noise.

        Raises:
            ModelError: A solve fails.
        """
        k = len(self.posterior.data)
        n = validate_integer(n, f"With {k:,} data, n", maximum=MAX_DRAW_VALUES // k)
        outputs = evaluate(self.posterior.model, self.thinned(n), comm, label="Predictions")
        return outputs + self.posterior.noise.sample(len(outputs), parallel.shared_seed(rng, comm))

    def report(self, comm: parallel.Comm = None) -> Report:
        """Return a summary, traces, marginals, predictions and convergence checks.

        The ranks of `comm` divide the solves for the predictions.
        """
        posterior, names = self.posterior, self.posterior.parameter_names
        lower, median, upper = self.quantile([0.025, 0.5, 0.975])
        columns = {"parameter": names, "mean": self.mean, "standard_error": self.standard_error}
        columns |= {"std": self.std, "lower": lower, "median": median, "upper": upper}
        columns |= {"rhat": self.rhat, "ess": self.ess.round().astype(int)}
        columns |= {"tail_ess": self.tail_ess.round().astype(int)}
        rows = list(zip(*columns.values(), strict=True))
        caption = "Lower and upper bound the central 95%. The standard error is that of the mean."
        table = Table("posterior", "Posterior", list(columns), rows, caption)

        prediction_count = min(400, max(40, _PREDICTED_VALUE_BUDGET // len(posterior.data)))
        predictions = self.predictive(prediction_count, self.seed, comm)
        figures = plots.plot_parameters(posterior, self.draws, self.ess)
        figures.append(plots.plot_predictions(posterior.data, predictions))
        checks = check_convergence(self)
        if posterior.misfit is None:
            checks.append(_check_fit(self))
        chain_count, draw_count, _ = self.draws.shape
        variant = ", with delayed acceptance" if self.settings["delayed acceptance"] else ""
        note = (
            f"{chain_count} chains of {draw_count:,} draws by {self.settings['method']}{variant}: "
            f"{self.solves:,} solves, and {self.acceptance.mean():.0%} of steps accepted."
        )
        archive = Attachment(
            "draws.npz",
            "The draws, (chains, draws, parameters), with their names and log-likelihoods.",
            partial(np.savez, draws=self.draws, names=names, log_likelihood=self.log_likelihood),
        )
        settings = dict(self.settings)
        return Report("Posterior", [table], figures, checks, [note], settings, self.seed, [archive])

    def to_arviz(self) -> Any:
        """Return ArviZ's `DataTree`, with one variable per parameter. It needs `arviz`."""
        import arviz

        columns = np.moveaxis(self.draws, 2, 0)
        return arviz.from_dict(
            {
                "posterior": dict(zip(self.posterior.parameter_names, columns, strict=True)),
                "sample_stats": {"misfit": -self.log_likelihood},
                "observed_data": {"data": self.posterior.data},
            }
        )


def check_convergence(chains: Chains, label: str = "") -> list[Check]:
    """Check R-hat, the effective sample sizes and the failed solves. `label` prefixes each name."""
    names, rhat = chains.posterior.parameter_names, chains.rhat
    ess = np.minimum(chains.ess, chains.tail_ess)
    is_rhat_low = bool(rhat.max() <= _RHAT_THRESHOLD)
    is_ess_high = bool(ess.min() >= _ESS_THRESHOLD)
    hint = " The chains have not mixed, so the estimates are unreliable. Take more draws."
    rhat_detail = (
        f"The largest is {rhat.max():.4f}, for {names[rhat.argmax()]}; at most {_RHAT_THRESHOLD} "
        f"passes.{'' if is_rhat_low else hint}"
    )
    ess_detail = (
        f"The smallest, bulk or tail, is {ess.min():,.0f}, for {names[ess.argmin()]}; "
        f"{_ESS_THRESHOLD} passes.{'' if is_ess_high else hint}"
    )
    failure_detail = f"{chains.failures:,} of {chains.solves:,} solves failed or were not finite."
    if chains.failures:
        failure_detail += " Those proposals were rejected, so the posterior excludes such values."
    return [
        Check(f"{label}R-hat", is_rhat_low, rhat_detail),
        Check(f"{label}Effective sample size", is_ess_high, ess_detail),
        Check(f"{label}Failed solves", not chains.failures, failure_detail, required=False),
    ]


def _check_fit(chains: Chains) -> Check:
    p_value = chdtrc(len(chains.posterior.data), -2 * chains.log_likelihood).mean()
    detail = f"Noise alone would give a larger misfit with probability {p_value:.2g}."
    if p_value < 1e-3:
        detail += " The intervals are too narrow: check the noise, or add a model discrepancy."
    return Check("The model explains the data", p_value >= 1e-3, detail, required=False)
