"""Contraction rates of the linear method, for priors that are too rough, too smooth or learned."""

from experiments.linear_theory import build_cases, measure_contraction

from pde_dci.cli import study

study(
    lambda options: measure_contraction(build_cases(), options.replicates, options.seed),
    __doc__,
    lambda parser: parser.add_argument("--replicates", type=int, default=6),
)
