"""Hooks that bring the README, the files that pages link to and the API into the site."""

import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
SOURCE_LINK = re.compile(r"\]\(\.\./([^)#]+)")
DOCTEST = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
NAMES = re.compile(r"^    \w+(, \w+)+:", re.MULTILINE)
ARGUMENTS = re.compile(r"^Args:(\n    .*)+", re.MULTILINE)
SHARED_DESCRIPTION = re.compile(r"^    (\w+(?:, \w+)+)(:.*(?:\n     .*)*)", re.MULTILINE)


def on_files(files: Any, config: Any) -> Any:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    home = re.sub(r"\]\((?!https?:|#)", "](../", readme).replace("](../docs/", "](")
    files.append(File.generated(config, "index.md", content=home))
    pages = " ".join(page.content_string for page in files.documentation_pages())
    for path in sorted(set(SOURCE_LINK.findall(pages))):
        files.append(File.generated(config, f"source/{path}.txt", abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return SOURCE_LINK.sub(r"](source/\1.txt", markdown)


def repeat_description(entry: re.Match[str]) -> str:
    """Arguments are checked against the signature, so those that share a text each get a copy."""
    return "\n".join(f"    {name}{entry[2]}" for name in entry[1].split(", "))


class Reference(griffe.Extension):
    """Reads the package as it is written, for the API reference."""

    def on_module(self, *, mod: griffe.Module, **_: Any) -> None:
        """A lazy package's public names are those of its stub."""
        stub = Path(str(mod.filepath)).with_suffix(".pyi")
        if stub.exists():
            mod.exports = re.findall(r" as (\w+)", stub.read_text(encoding="utf-8"))

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Examples are code, and `a, b: text` describes two names, not a name and its type."""
        if obj.docstring:
            text = DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
            text = ARGUMENTS.sub(
                lambda section: SHARED_DESCRIPTION.sub(repeat_description, section[0]), text
            )
            obj.docstring.value = NAMES.sub(lambda names: names[0].replace(", ", ",\xa0"), text)
