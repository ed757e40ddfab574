"""Abaqus input files, with their element sets, node sets and surfaces.

meshio's reader keeps only the last block of nodes, ends a block at a comment, assigns sets to the
wrong blocks, and lacks most element types.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import meshio
import numpy as np

from pde_dci._limits import MAX_ABAQUS_INCLUDE_DEPTH, MAX_ABAQUS_SET_SIZE
from pde_dci._validation import validate_integer
from pde_dci.io.meshes.cells import Nodes, build_node_lookup, parse_digit_groups

# The type and the zero-based vertices of faces S1, S2, …, from the Abaqus element library.
_FACES = {
    "triangle": ("line", "01 12 20"),
    "quad": ("line", "01 12 23 30"),
    "tetra": ("triangle", "012 031 132 230"),
    "hexahedron": ("quad", "0123 4765 0451 1562 2673 3740"),
}
# The element types of each dimension, and meshio's cell type for the node count in their names.
_CELL_TYPES = {
    r"(?:T[23]D|DC1D)(\d)": {2: "line", 3: "line3"},
    r"(?:CPS|CPEG?|D?CAX|CGAX|[DA]C2D|[MR]3D|D?S)(\d)": {
        3: "triangle", 4: "quad", 6: "triangle6", 8: "quad8", 9: "quad9"
    },
    r"[DA]?C3D(\d+)": {4: "tetra", 6: "wedge", 8: "hexahedron", 10: "tetra10", 20: "hexahedron20"},
}  # fmt: skip


@dataclass(frozen=True)
class _Card:
    """A keyword line, and the data lines below it."""

    keyword: str
    options: dict[str, str]
    lines: list[str]

    def iter_rows(self) -> Iterator[list[str]]:
        return map(_split_fields, self.lines)


def read_abaqus(path: Path) -> meshio.Mesh:
    """Read the mesh of a file that has one part."""
    cards = _read_cards(path)
    keywords = [card.keyword for card in cards]
    if keywords.count("INSTANCE") > 1 or keywords.count("PART") > 1:
        raise ValueError("it has several parts; merge them, or write it without parts")
    if any(card.keyword in ("INSTANCE", "SYSTEM") and card.lines for card in cards):
        raise ValueError("it transforms its nodes after listing them; write it without parts")

    nodes: dict[int, list[float]] = {}
    for card in (card for card in cards if card.keyword == "NODE"):
        for label, *coordinates in card.iter_rows():
            # An assembly's reference points follow the part, and reuse its labels.
            nodes.setdefault(int(label), [*map(float, coordinates[:3]), 0, 0][:3])
    node_labels = np.array(list(nodes), np.int64)
    find_indices = build_node_lookup(node_labels)
    blocks = [_parse_elements(card) for card in cards if card.keyword == "ELEMENT" and card.lines]
    cell_labels = [rows[:, 0] for _, rows in blocks]
    cells = [(cell_type, find_indices(rows[:, 1:])) for cell_type, rows in blocks]

    element_sets, node_sets = _parse_sets(cards, "ELSET"), _parse_sets(cards, "NSET")
    members = {
        name: dict(enumerate(np.flatnonzero(np.isin(block, labels)) for block in cell_labels))
        for name, labels in element_sets.items()
        if not name.startswith("_")  # Abaqus/CAE's internal sets, from which it builds surfaces.
    }
    for name, face_type, faces in _iter_surfaces(cards, element_sets, cell_labels, list(cells)):
        members.setdefault(name, {})[len(cells)] = np.arange(len(faces))
        cells.append((face_type, faces))
    cell_sets = {
        name: [parts.get(index, np.empty(0, int)) for index in range(len(cells))]
        for name, parts in members.items()
    }
    point_sets = {name: np.flatnonzero(np.isin(node_labels, s)) for name, s in node_sets.items()}
    points = np.array(list(nodes.values()), float)
    return meshio.Mesh(points, cells, cell_sets=cell_sets, point_sets=point_sets)


def _iter_lines(path: Path, depth: int = 0) -> Iterator[str]:
    if depth > MAX_ABAQUS_INCLUDE_DEPTH:
        raise ValueError(f"{path.name} includes itself")
    for line in map(str.strip, path.read_text("utf-8-sig", errors="replace").splitlines()):
        if line.upper().startswith("*INCLUDE"):
            yield from _iter_lines(path.parent / line.partition("=")[2].strip('" '), depth + 1)
        elif line and not line.startswith("**"):
            yield line


def _read_cards(path: Path) -> list[_Card]:
    cards = [_Card("", {}, [])]
    for line in _iter_lines(path):
        if line.startswith("*"):
            keyword, *fields = _split_fields(line[1:])
            pairs = (field.partition("=") for field in fields)
            options = {key.strip().upper(): value.strip('" ') for key, _, value in pairs}
            cards.append(_Card(keyword.upper(), options, []))
        else:
            cards[-1].lines.append(line)
    return cards


def _split_fields(line: str) -> list[str]:
    return [field for field in map(str.strip, line.split(",")) if field]


def _parse_elements(card: _Card) -> tuple[str, Nodes]:
    """Return meshio's cell type, and per element its label followed by those of its nodes."""
    element_type = card.options["TYPE"].upper()
    if beam := re.match(r"B[23]([123])", element_type):
        element_type = "T3D3" if beam[1] == "2" else "T3D2"
    for pattern, cell_types in _CELL_TYPES.items():
        if (match := re.match(pattern, element_type)) and int(match[1]) in cell_types:
            fields = _split_fields(",".join(card.lines))  # An element may span several lines.
            rows = np.array(fields, np.int64).reshape(-1, 1 + int(match[1]))
            cell_type = cell_types[int(match[1])]
            return cell_type, rows[:, [0, 1, 3, 2]] if cell_type == "line3" else rows
    raise ValueError(f"elements of type {element_type} are not supported; remove them")


def _parse_sets(cards: list[_Card], set_type: str) -> dict[str, Nodes]:
    """The labels in each ELSET or NSET. A repeated name, in any case, extends its set."""
    sets: dict[str, Nodes] = {}
    keywords = set_type, "ELEMENT" if set_type == "ELSET" else "NODE"
    for card in cards:
        if card.keyword in keywords and set_type in card.options:
            name = _resolve_name(card.options[set_type], sets)
            sets[name] = np.union1d(sets.get(name, np.empty(0, int)), _parse_labels(card, sets))
    return sets


def _resolve_name(name: str, sets: dict[str, Nodes]) -> str:
    return next((existing for existing in sets if existing.upper() == name.upper()), name)


def _resolve_labels(field: str, sets: dict[str, Nodes]) -> list[int]:
    """The labels that a set's name or a label denotes. It may be qualified: Part-1.steel."""
    unqualified = field.strip('"').rpartition(".")[2]
    for name in (_resolve_name(field.strip('"'), sets), _resolve_name(unqualified, sets)):
        if name in sets:
            return sets[name].tolist()
    if not unqualified.isdigit():
        raise ValueError(f"it uses a set {field} before defining it")
    return [int(unqualified)]


def _parse_labels(card: _Card, sets: dict[str, Nodes]) -> Nodes:
    if card.keyword == "NODE":
        return np.array([row[0] for row in card.iter_rows()], np.int64)
    if card.keyword == "ELEMENT":
        return _parse_elements(card)[1][:, 0]
    if "GENERATE" in card.options:
        rows = ([*map(int, row), 1] for row in card.iter_rows())
        ranges = [range(first, last + 1, step) for first, last, step, *_ in rows]
        size = sum(map(len, ranges))
        validate_integer(size, "a generated set's size", minimum=0, maximum=MAX_ABAQUS_SET_SIZE)
        parts = (np.arange(labels.start, labels.stop, labels.step) for labels in ranges)
        return np.concatenate([np.empty(0, int), *parts])
    labels = []
    for field in _split_fields(",".join(card.lines)):
        labels += [int(field)] if field.isdigit() else _resolve_labels(field, sets)
    return np.array(labels, np.int64)


def _iter_surfaces(
    cards: list[_Card],
    element_sets: dict[str, Nodes],
    cell_labels: list[Nodes],
    cells: list[tuple[str, Nodes]],
) -> Iterator[tuple[str, str, Nodes]]:
    """Yield a surface's name, and the type and vertices of one block of its faces."""
    for card in cards:
        if card.keyword != "SURFACE" or card.options.get("TYPE", "ELEMENT").upper() != "ELEMENT":
            continue
        sides: dict[str, list[int]] = {}
        for row in card.iter_rows():
            side = "".join(row[1:2]).upper()
            sides.setdefault(side, []).extend(_resolve_labels(row[0], element_sets))
        if not all(re.fullmatch(r"[SE][1-6]", side) for side in sides):
            continue  # It is the side of a shell, or a free surface that Abaqus computes.
        for side, labels in sides.items():
            for block_labels, (cell_type, nodes) in zip(cell_labels, cells, strict=True):
                if len(selected := nodes[np.isin(block_labels, labels)]):
                    face_type, faces = _FACES[cell_type.rstrip("0123456789")]
                    vertices = parse_digit_groups(faces)[int(side[1]) - 1]
                    yield card.options["NAME"], face_type, selected[:, vertices]
