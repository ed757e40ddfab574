"""All eight tables and five figures of Butler, Wildey and Zhang (2022), beside their values."""

from argparse import Namespace

import pde_dci as dci
from pde_dci.cli import study


def build_report(options: Namespace) -> dci.Report:
    from experiments.lp_paper import reproduce_paper  # Deferred, so that --help is fast.

    return reproduce_paper(options.seed)


study(build_report, __doc__)
