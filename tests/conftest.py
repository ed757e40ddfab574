import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from pde_dci.cli import main


@pytest.fixture
def run_python(tmp_path):
    """Run Python in a new process, or under a real mpiexec, in the test's temporary directory."""

    def run_python(*arguments, ranks=None, timeout=300, env=None):
        launcher = ["mpiexec", "-n", str(ranks)] if ranks else []
        return subprocess.run(
            [*launcher, sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "MPIEXEC_TIMEOUT": str(timeout), **(env or {})},
            capture_output=True,
            text=True,
            timeout=timeout + 10,
        )

    return run_python


@pytest.fixture
def run_script(run_python, tmp_path):
    def run_script(code, *arguments, **options):
        (tmp_path / "script.py").write_text(textwrap.dedent(code))
        return run_python("script.py", *arguments, **options)

    return run_script


@pytest.fixture
def run_cli(capsys, monkeypatch, tmp_path):
    """Run pde-dci in this process, in the test's temporary directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    def run_cli(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run_cli
