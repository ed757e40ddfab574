"""Compiling forms into a cache that other processes use too."""

import os
import shutil

import pytest

SOLVE = """
import os, sys
from pde_dci import fem
mesh = fem.unit_interval(2)
u, v = mesh.functions()
(p,) = fem.parameters(mesh, "p")
model = fem.PDEModel(u * v * mesh.dx == p * v * mesh.dx, u, outputs={"q": fem.average(u)})
sys.stdout.write(f"{model([[3]]).item()} ")
"""


def test_a_slow_compiler_and_then_an_interrupted_compilation(run_script, tmp_path, monkeypatch):
    slow_compiler = tmp_path / "slow-compiler"
    slow_compiler.write_text(f'#!/bin/sh\nsleep 1.5\nexec {shutil.which("gcc")} "$@"\n')
    slow_compiler.chmod(0o755)
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path))
    # Processes that wait in FFCx time out after the one second that `compile_integrals` allows.
    with monkeypatch.context() as patch:
        patch.setenv("CC", os.fspath(slow_compiler))
        process = run_script(SOLVE, ranks=3)
    assert list(map(float, process.stdout.split())) == pytest.approx([3, 3, 3]), process.stderr

    (marker,) = tmp_path.rglob("*.c.cached")
    marker.unlink()
    process = run_script(SOLVE)
    assert float(process.stdout) == pytest.approx(3), process.stderr
    assert marker.exists()


def test_a_closed_pipe_is_left_to_python(run_script):
    process = run_script("import os, signal, pde_dci.fem; os.kill(os.getpid(), signal.SIGPIPE)")
    assert (process.returncode, process.stderr) == (0, "")
