"""How often the linear method's credible sets cover the truth, and their two failure modes."""

from experiments.linear_theory import build_cases, measure_coverage

from pde_dci.cli import study

study(
    lambda options: measure_coverage(build_cases(), options.replicates, options.seed),
    __doc__,
    lambda parser: parser.add_argument("--replicates", type=int, default=200),
)
