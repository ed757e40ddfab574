"""Sample a Bayesian posterior, and check that the chains have mixed.

POSTERIOR is a benchmark, or my_problem.py:posterior for a pde_dci.Posterior (or a function that
creates one) in your own file.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pde_dci.bayes.mcmc.samplers import METHODS
from pde_dci.cli import problems
from pde_dci.cli.studies import add_study_options, parse_integer, run_study

if TYPE_CHECKING:
    from pde_dci import Report


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("posterior", metavar="POSTERIOR")
    add_chain_options(parser)
    add(
        "--method",
        choices=METHODS,
        help="the sampler (hmc for many parameters with gradients, else adaptive)",
    )
    add(
        "--warmup",
        type=parse_integer,
        metavar="N",
        help="tuning draws per chain (depends on --method)",
    )
    add("--thin", type=parse_integer, default=1, metavar="N", help="steps per draw (1)")
    add("--coarse", metavar="FILE.py:NAME", help="a coarse model, for delayed acceptance")
    problems.add_problem_options(parser)
    add_study_options(parser)


def add_chain_options(parser: ArgumentParser, draws: int | None = None) -> None:
    add = parser.add_argument
    default = draws or "2000 at a time until they have mixed, up to 20000"
    add(
        "--draws",
        type=parse_integer,
        default=draws,
        metavar="N",
        help=f"draws per chain ({default})",
    )
    add("--chains", type=parse_integer, default=4, metavar="N", help="chains, over all ranks (4)")
    add("--store", type=Path, metavar="DIR", help="store the chains here, and resume from them")


def execute_command(options: Namespace) -> int:
    return run_study(_create_report, options)


def _create_report(options: Namespace) -> Report:
    from pde_dci import Posterior, sample

    name = options.posterior
    source = problems.load_object(f"{name}:posterior" if name.endswith(".py") else name)
    chains = sample(
        problems.build_problem(source, options, Posterior),
        options.draws,
        options.seed,
        method=options.method,
        chains=options.chains,
        warmup=options.warmup,
        thin=options.thin,
        coarse=options.coarse and problems.load_object(options.coarse),
        store=options.store,
    )
    return replace(chains.report(), title=f"Posterior: {name}")
