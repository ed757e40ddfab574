import inspect
from pathlib import Path

import pytest

from pde_dci import benchmarks


def test_every_module_is_exported_and_described():
    names = sorted(path.stem for path in Path(benchmarks.__file__).parent.rglob("[!_]*.py"))
    assert benchmarks.__all__ == names
    assert list(benchmarks.list_benchmarks()) == names


@pytest.mark.parametrize("name", benchmarks.__all__)
def test_a_benchmark_is_a_function_that_documents_its_arguments(name):
    function = getattr(benchmarks, name)
    assert inspect.isfunction(function)
    assert function.__doc__.startswith("Return")
    assert all(argument in function.__doc__ for argument in inspect.signature(function).parameters)


def test_listing_imports_neither_dolfinx_nor_scipy(run_script):
    code = """
        import sys
        sys.modules.update(dict.fromkeys(["dolfinx", "ufl", "scipy"]))
        from pde_dci import benchmarks
        print(benchmarks.list_benchmarks()["diffusion"])
    """
    assert run_script(code).stdout == "Anisotropic diffusion with a manufactured solution.\n"
