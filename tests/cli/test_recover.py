import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pde_dci import linear
from pde_dci.linear.equations.registry import EQUATIONS, get_equation_class

DATA = ["recover", "schrodinger", "data.csv", "--points", "x,y", "--values", "u"]
DOMAIN = ["--domain", "-1", "1", "0", "1"]


def compute_u(points):
    return np.exp(points[:, 0] + points[:, 1])  # ½Δu = u


@pytest.fixture(autouse=True)
def write_tables(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform([-1, 0], 1, (1500, 2))
    data = pd.DataFrame(
        {"u": compute_u(x) + 0.002 * rng.standard_normal(1500), "y": x[:, 1], "x": x[:, 0]}
    )
    data.assign(sd=0.002).to_csv(tmp_path / "data.csv", sep=";", decimal=",", index=False)
    nodes = linear.Box.of([(-1, 1), (0, 1)]).grid([np.linspace(0, 1, 41)] * 2)
    boundary = nodes[(np.abs(nodes[:, 0]) == 1) | (nodes[:, 1] % 1 == 0)]
    pd.DataFrame({"x": boundary[:, 0], "y": boundary[:, 1], "u": compute_u(boundary)}).to_csv(
        tmp_path / "boundary.csv"
    )
    (tmp_path / "functions.py").write_text(
        "import numpy as np\ng = lambda x: np.exp(x.sum(axis=1))\nbroken = lambda x: x.missing\n"
    )


@pytest.mark.parametrize("options", [["functions.py:g"], ["boundary.csv", "--noise", "sd"]])
def test_a_table_of_measurements_becomes_a_coefficient_with_bands(run_cli, options):
    result = run_cli(*DATA, *DOMAIN, "--truth", "1", "--boundary", *options)
    assert result.status == 0, result.err
    table = pd.read_csv("results/coefficient.csv")
    assert table.f.median() == pytest.approx(1, abs=0.01)
    assert ((table.lower < 1) & (table.upper > 1)).mean() > 0.9
    assert run_cli("render", "results").status == 0


def test_a_new_equation_is_one_file(run_python, tmp_path):
    (tmp_path / "forced.py").write_text(
        """
from dataclasses import dataclass
from pde_dci.linear.equation import Known, values_of
from pde_dci.linear.laplace import Poisson

@dataclass(frozen=True)
class Forced(Poisson):
    "Δu = f × forcing × u."

    forcing: Known

    def coefficient(self, field, points):
        return field.v(points) / field.u(points) / values_of(self.forcing, points, "forcing")
"""
    )
    options = [*DATA[2:], *DOMAIN, "--boundary", "functions.py:g", "--set", "forcing=4"]
    result = run_python("-m", "pde_dci", "recover", "forced.py:Forced", *options)
    assert result.returncode == 0, result.stderr
    assert pd.read_csv(tmp_path / "results/coefficient.csv").f.median() == pytest.approx(0.5, 0.02)


def test_every_exported_equation_is_registered_under_its_name():
    exported = inspect.getmembers(linear, inspect.isclass)
    expected = {
        name.lower(): value
        for name, value in exported
        if issubclass(value, linear.Equation) and not inspect.isabstract(value)
    }
    assert expected == EQUATIONS
    assert get_equation_class("Darcy") is linear.Darcy
    with pytest.raises(ValueError, match=r"no equation 'wave'\. Choose from darcy, direct"):
        get_equation_class("wave")


def test_formatting_the_help_does_not_import_numpy(run_script):
    code = """
        import argparse, sys
        from pde_dci.cli import recover
        recover.add_options(parser := argparse.ArgumentParser())
        print("--inflow" in parser.format_help(), "numpy" in sys.modules)
    """
    assert run_script(code).stdout.split() == ["True", "False"]


def test_errors_of_the_table_reader_name_the_flag(run_cli):
    Path("gaps.csv").write_text("x,y,u\n" + "0.5,0.5,1\n" * 9 + "0.5,0.5,nan\n")
    result = run_cli(*DATA[:2], "gaps.csv", *DATA[3:], "--boundary", "1")
    assert result.status == 2
    assert "--exclude-failed" in result.err


def test_darcy_takes_its_inflow_by_side_and_says_where_f_is_not_determined(run_cli):
    x = np.linspace(0, 1, 500)
    head = 1 - np.log2(1 + x) + 1e-3 * np.random.default_rng(0).standard_normal(500)
    pd.DataFrame({"x": x, "head": head}).to_csv("well.csv", index=False)
    pd.DataFrame({"x": [0, 1], "boundary": [1, 0]}).to_csv("ends.csv", index=False)
    command = "recover darcy well.csv --points x --values head --boundary ends.csv --source 0"
    no_inflow = run_cli(*command.split())
    assert no_inflow.status == 1
    assert "determined" in no_inflow.out
    assert run_cli(*command.split(), "--inflow", "left=2").status == 0
    table = pd.read_csv("results/coefficient.csv")
    assert table.f.to_numpy() == pytest.approx(2 + 2 * table.x.to_numpy(), rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (DOMAIN, "needs --boundary"),
        (["--boundary", "1"], "each axis with --domain, or"),
        ([*DOMAIN, "--boundary", "1", "--level", "95"], "--level must be above 0"),
        ([*DOMAIN, "--boundary", "1", "--noise", "0"], "--noise must be one positive"),
        ([*DOMAIN, "--boundary", "1", "--source", "1"], "takes no --source"),
        ([*DOMAIN, "--boundary", "exp(x + y)"], "a number, a table or"),
        ([*DOMAIN, "--boundary", "functions.py:broken"], "line 3"),
        ([*DOMAIN, "--boundary", "data.csv"], "boundary value is NaN"),
        ([*DOMAIN, "--boundary", "1"], "contradict the given boundary"),
        ([*DOMAIN, "--boundary", "1", "--set", "speed=2"], "takes no --set speed"),
        (["--domain", "0", "1", "--boundary", "1"], "a low and a high"),
    ],
)
def test_bad_input_exits_with_status_2_and_a_hint(run_cli, options, message):
    result = run_cli(*DATA, *options)
    assert result.status == 2
    assert message in result.err
