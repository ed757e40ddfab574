"""Every public docstring names its arguments and its return value."""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

import pytest

API_PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")


def list_public_objects():
    objects = {}
    for module_name, options in re.findall(r"^::: (\S+)\n(.*)", API_PAGE, re.M):
        module = import_module(module_name)
        members = re.search(r"members: \[(.*?)\]", options)
        for name in members[1].split(", ") if members else module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value) or inspect.isroutine(inspect.unwrap(value)):
                objects.setdefault(value, f"{module_name}.{name}")
    return {name: value for value, name in objects.items()}


PUBLIC_OBJECTS = list_public_objects()


def list_omissions(node, name):
    """Read the source, since a dataclass generates a `__doc__` when it has none."""
    docstring = ast.get_docstring(node)
    if not docstring:
        return [f"{name} has no docstring"]
    if isinstance(node, ast.ClassDef):
        return list_class_omissions(node, name, docstring)
    omissions = list_argument_omissions(node, name, docstring)
    is_property = any("property" in ast.unparse(decorator) for decorator in node.decorator_list)
    has_result = not is_property and ast.unparse(node.returns) not in ("None", "NoReturn")
    if has_result and not re.search(r"\b(Returns?|Yields?)\b|\breturn\b", docstring):
        omissions.append(f"{name} does not describe its return value")
    has_raise = any(isinstance(child, ast.Raise) for child in ast.walk(node))
    if has_raise and not re.search(r"\b[Rr]aises?\b", docstring):
        omissions.append(f"{name} does not describe its errors")
    return omissions


def list_argument_omissions(function, name, docstring):
    arguments = [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    return [
        f"{name} does not describe {argument}"
        for argument in arguments
        if argument not in ("self", "cls") and not re.search(rf"\b{argument}\b", docstring)
    ]


def list_class_omissions(node, name, docstring):
    omissions = []
    is_protocol = "Protocol" in map(ast.unparse, node.bases)
    for member in node.body:
        match member:
            case ast.FunctionDef(name="__init__"):
                omissions += list_argument_omissions(member, name, docstring)
            case ast.FunctionDef(name=method) if method[0] != "_" and not is_protocol:
                if "override" not in map(ast.unparse, member.decorator_list):
                    omissions += list_omissions(member, f"{name}.{method}")
            case ast.AnnAssign(target=ast.Name(id=field)) if field[0] != "_":
                if not re.search(rf"\b{field}\b", docstring):
                    omissions.append(f"{name} does not describe {field}")
    return omissions


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_is_complete(name):
    source = textwrap.dedent(inspect.getsource(PUBLIC_OBJECTS[name]))
    assert list_omissions(ast.parse(source).body[0], name) == []
