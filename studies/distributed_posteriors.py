"""Random, spatial and blended splits of the data, compared with the full posterior."""

from argparse import ArgumentParser

from experiments.distributed_posteriors import compare_splits

from pde_dci.cli import study


def add_options(parser: ArgumentParser) -> None:
    for name, default in {"points": 2000, "batches": 20, "replicates": 20}.items():
        parser.add_argument(f"--{name}", type=int, default=default)


study(
    lambda options: compare_splits(
        options.points, options.batches, options.replicates, options.seed
    ),
    __doc__,
    add_options,
)
