"""List the benchmarks."""

from argparse import ArgumentParser, Namespace

from pde_dci.cli.studies import print_on_root


def add_options(parser: ArgumentParser) -> None:
    """This command has no options."""


def execute_command(options: Namespace) -> int:
    from pde_dci.benchmarks import list_benchmarks

    descriptions = list_benchmarks()
    width = max(map(len, descriptions))
    print_on_root("\n".join(f"{name:<{width}}  {text}" for name, text in descriptions.items()))
    return 0
