"""Complete commands, beside scripts that start up, draw the same plots and write the same files."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from features import JOBS, TimingCase, describe_difference, problems, register_job
from features.inputs import make_columns, make_weighted_runs, write_columns
from pde_dci.bayes.mcmc.diagnostics import compute_bulk_ess

ROOT = Path(__file__).parents[3]
OUTPUT_DIRECTORIES = "results", "peer_results"
PYTHON: list[object] = [sys.executable]
PDE_DCI: list[object] = [sys.executable, "-m", "pde_dci"]
TWO_RANKS: list[object] = ["mpiexec", "-n", 2]


def make_baseline_command(script: str, *arguments: object) -> list[object]:
    return [sys.executable, "-m", f"baselines.{script}", *arguments]


def read_tables(name: str) -> list[pd.DataFrame]:
    return [pd.read_csv(f"{directory}/{name}.csv") for directory in OUTPUT_DIRECTORIES]


def compare_columns(name: str, column: str) -> str:
    return describe_difference(*(table[column].to_numpy() for table in read_tables(name)))


def read_ess(directory: str) -> float:
    return compute_bulk_ess(np.load(f"{directory}/draws.npz")["draws"]).min()


def make_convergence_case(size: int, launcher: list[object]) -> TimingCase:
    return TimingCase(
        [*launcher, *PDE_DCI, "converge", ROOT / "examples/bracket.py", "--samples", size],
        [*launcher, *make_baseline_command("converge", size)],
        lambda *_: f"map errors {compare_columns('convergence', 'map_error')}",
    )


@register_job("pde-dci converge, Gmsh mesh, samples", "DOLFINx, KDEpy", 10**5)
def prepare_converge(size: int) -> TimingCase:
    return make_convergence_case(size, [])


@register_job("pde-dci invert, weighted runs", "pandas, KDEpy", 10**5)
def prepare_invert(size: int) -> TimingCase:
    write_columns("runs.csv", make_columns(size))
    write_columns("measured.csv", {"q": make_weighted_runs(10, 1)[1][:, 0]})
    options = "--outputs q --weights share --observed measured.csv"
    return TimingCase(
        [*PDE_DCI, "invert", "runs.csv", *options.split()],
        make_baseline_command("invert", "runs.csv", "measured.csv"),
        lambda *_: f"means {compare_columns('parameters', 'mean')}",
    )


@register_job("pde-dci sample, draws a chain", "emcee", 2000)
def prepare_chains(draw_count: int) -> TimingCase:
    return TimingCase(
        [*PDE_DCI, "sample", f"{problems.__file__}:build_posterior", "--draws", draw_count],
        make_baseline_command("sample", draw_count),
        lambda *_: "effective size {:,.0f}; peer {:,.0f}".format(
            *map(read_ess, OUTPUT_DIRECTORIES)
        ),
    )


@register_job("pde-dci recover in 2-D, points", "pandas, a GP on cosines", 10**5)
def prepare_recover(size: int) -> TimingCase:
    x, y = problems.simulate_measurements(size)
    write_columns("data.csv", {"x": x[:, 0], "y": x[:, 1], "u": y})
    boundary = f"{problems.__file__}:evaluate_solution"
    options = ["--points", "x,y", "--values", "u", "--boundary", boundary]

    def compute_error(table: pd.DataFrame) -> float:
        return problems.compute_coefficient_error(np.array(table[["x", "y"]]), np.array(table["f"]))

    return TimingCase(
        [*PDE_DCI, "recover", "schrodinger", "data.csv", *options],
        make_baseline_command("recover", "data.csv"),
        lambda *_: "error {:.2g}; peer {:.2g}".format(
            *map(compute_error, read_tables("coefficient"))
        ),
    )


@register_job("pde-dci render, panels", "Matplotlib, pandas", [1, 4, 40])
def prepare_render(panel_count: int) -> TimingCase:
    script = f"""
import numpy as np
from pde_dci.report import *
x = np.arange(1, 200)
panel = Panel("n", "error", [Series(str(p), x, x**-p, "line") for p in (1.0, 2.0)], y_scale="log")
panels = [panel] * min({panel_count}, 2)
plots = [Plot(f"plot{{i}}", "Errors", panels) for i in range(0, {panel_count}, 2)]
Report("Errors", [Table("errors", "Errors", ["n"], x[:20, None])], plots).save("saved")
"""
    shutil.rmtree("saved", ignore_errors=True)
    subprocess.run([sys.executable, "-c", script], check=True)
    return TimingCase(
        [*PDE_DCI, "render", "saved", "--out", "results"], make_baseline_command("reports", "saved")
    )


@register_job("mpiexec -n 2 pde-dci converge, Gmsh mesh, samples", "mpi4py, DOLFINx, KDEpy", 10**5)
def prepare_two_ranks(size: int) -> TimingCase:
    return make_convergence_case(size, TWO_RANKS)


@register_job("mpiexec -n 2 large_mesh.py, 2 solves, unknowns", "DOLFINx, CG with ILU", 50_000)
def prepare_large_mesh(unknowns: int) -> TimingCase:
    cells = round(unknowns ** (1 / 3)) - 1
    return TimingCase(
        [*TWO_RANKS, *PYTHON, ROOT / "studies/large_mesh.py", "--cells", cells, "--groups", 2],
        [*TWO_RANKS, *make_baseline_command("cube", cells)],
    )


@register_job("Empty caches: converge", JOBS["converge"].peer_name, [10**5], cold_cache=True)
def prepare_cold_converge(size: int) -> TimingCase:
    return replace(prepare_converge(size), compare=None)


@register_job("Empty caches: invert", JOBS["invert"].peer_name, [10**5], cold_cache=True)
def prepare_cold_invert(size: int) -> TimingCase:
    return replace(prepare_invert(size), compare=None)


@register_job("Empty caches: sample", JOBS["chains"].peer_name, [2000], cold_cache=True)
def prepare_cold_sample(draw_count: int) -> TimingCase:
    return replace(prepare_chains(draw_count), compare=None)


@register_job("Empty caches: recover", JOBS["recover"].peer_name, [10**5], cold_cache=True)
def prepare_cold_recover(size: int) -> TimingCase:
    return replace(prepare_recover(size), compare=None)
