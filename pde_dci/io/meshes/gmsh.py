"""Gmsh files of format 2 and 4.1, with each cell in every physical group that contains it.

meshio's reader keeps one group per name and one unnamed group per cell, fails if some entities are
in no group (Mesh.SaveAll), and parses format 2.2 one line at a time.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import meshio
import numpy as np

from pde_dci._types import Array
from pde_dci.io.meshes.cells import Nodes, build_node_lookup

_PHYSICAL_NAME = re.compile(rb'^\s*(\d)\s+(-?\d+)\s+"(.*)"', re.MULTILINE)
# Of Gmsh's element types 1, 2, ….
_NODE_COUNTS = [2, 3, 4, 4, 8, 6, 5, 3, 6, 9, 10, 27, 18, 14, 1, 8, 20, 15, 13]
_HEX20_ORDER = [*range(9), 11, 13, 9, 16, 18, 19, 17, 10, 12, 14, 15]
_HEX27_ORDER = [*_HEX20_ORDER, 22, 23, 21, 24, 20, 25, 26]
_VTK_ORDERS = {11: [*range(8), 9, 8], 17: _HEX20_ORDER, 12: _HEX27_ORDER}

# An element type, the node labels of some cells, and each physical group's indices of those cells.
type _Block = tuple[int, Nodes, dict[int, Nodes]]


def read_gmsh(path: Path) -> meshio.Mesh:
    """Read the mesh, with one cell set per physical group. An unnamed group is named by its tag."""
    content = path.read_bytes()
    if b"$MeshFormat" not in content or b"\n$EndElements" not in content:
        raise ValueError("it is not in Gmsh's format, or ends before $EndElements")
    version, is_binary, size_bytes, *byte_order_mark = _find_section(content, b"MeshFormat").split()
    if version != b"4.1" and not version.startswith(b"2"):
        raise ValueError(f"it has format {version.decode()}; save it in format 4.1 or 2.2")
    if b"$PartitionedEntities" in content:
        raise ValueError("it is partitioned; save it unpartitioned, as read_mesh distributes it")
    if is_binary == b"1" and byte_order_mark != [np.intc(1).tobytes()]:
        raise ValueError("its numbers have another byte order; save it as text")
    entities, nodes, elements = (
        _Section(_find_section(content, name), int(size_bytes) if is_binary == b"1" else 0, dtype)
        for name, dtype in [(b"Entities", float), (b"Nodes", float), (b"Elements", np.int64)]
    )
    if version == b"4.1":
        labels, points = _read_nodes_v4(nodes)
        blocks = list(_iter_blocks_v4(elements, _read_entity_groups(entities)))
    else:
        labels, points = _read_nodes_v2(nodes)
        blocks = list(_iter_blocks_v2(elements))

    entries = _PHYSICAL_NAME.findall(_find_section(content, b"PhysicalNames"))
    names = {(int(dim), int(tag)): name.decode() for dim, tag, name in entries}
    find_indices, cells = build_node_lookup(labels), []
    cell_sets: dict[str, list[Nodes]] = {}
    for index, (element_type, node_labels, groups) in enumerate(blocks):
        indices = find_indices(node_labels[:, _VTK_ORDERS.get(element_type, slice(None))])
        cells.append(meshio.CellBlock(meshio.gmsh.gmsh_to_meshio_type[element_type], indices))
        for tag, members in groups.items():
            name = names.get((cells[-1].dim, abs(tag)), str(abs(tag)))
            parts = cell_sets.setdefault(name, [np.empty(0, int)] * len(blocks))
            parts[index] = np.union1d(parts[index], members) if len(parts[index]) else members
    if names and not cell_sets:
        raise ValueError(
            "it names physical groups, but puts no cell in them. In format 2.2 Mesh.SaveAll does "
            "that: set it to 0, or use format 4.1"
        )
    return meshio.Mesh(points, cells, cell_sets=cell_sets)


def _find_section(content: bytes, name: bytes) -> bytes:
    start = content.find(b"$" + name)
    if start < 0:
        return b""
    return content[content.index(b"\n", start) + 1 : content.index(b"$End" + name, start)]


class _Section:
    """A sequential reader of numbers. `size_bytes` is the width of size_t, or 0 in a text file."""

    def __init__(self, content: bytes, size_bytes: int, text_dtype: type) -> None:
        self.is_text, self._size_code = not size_bytes, f"u{size_bytes or 8}"
        self.unread: np.ndarray = np.frombuffer(content, np.uint8)
        if self.is_text:
            self.unread = np.fromstring(content, text_dtype, sep=" ")

    def read_values(self, type_code: str, count: int) -> np.ndarray:
        """Read `count` values of a NumPy type code, or of "N" for size_t."""
        dtype = np.dtype(type_code.replace("N", self._size_code))
        length = int(count) * (1 if self.is_text else dtype.itemsize)
        if not 0 <= length <= len(self.unread):
            raise ValueError("a section is shorter than its header states")
        values, self.unread = self.unread[:length], self.unread[length:]
        values = values if self.is_text else values.view(dtype)
        return values.astype(np.int64, copy=False) if type_code in "iN" else values

    def read_count(self) -> int:
        """Read the count that starts a section of format 2, which is text even in a binary file."""
        if self.is_text:
            return int(self.read_values("N", 1)[0])
        return int(self.read_values("B", self.unread[:30].tobytes().index(b"\n") + 1).tobytes())


def _read_entity_groups(section: _Section) -> dict[tuple[int, int], Nodes]:
    """The physical groups of each entity, by its dimension and tag."""
    groups, read = {}, section.read_values
    for dim, entity_count in enumerate(read("N", 4) if len(section.unread) else []):
        for _ in range(entity_count):
            (tag,) = read("i", 1)
            read("d", 6 if dim else 3)  # Its bounding box.
            groups[dim, tag] = read("i", read("N", 1)[0])
            if dim:
                read("i", read("N", 1)[0])  # Its boundary.
    return groups


def _read_nodes_v4(section: _Section) -> tuple[Nodes, Array]:
    labels, points, read = [], [], section.read_values
    for _ in range(read("N", 4)[0]):
        (dim, _, is_parametric), (node_count,) = read("i", 3), read("N", 1)
        width = 3 + dim * is_parametric
        labels.append(read("N", node_count))
        points.append(read("d", node_count * width).reshape(node_count, width)[:, :3])
    return np.concatenate(labels), np.vstack(points)


def _iter_blocks_v4(section: _Section, groups: dict[tuple[int, int], Nodes]) -> Iterator[_Block]:
    read = section.read_values
    for _ in range(read("N", 4)[0]):
        (dim, tag, element_type), (cell_count,) = read("i", 3), read("N", 1)
        width = 1 + _get_node_count(element_type)
        rows = read("N", cell_count * width).reshape(cell_count, width)
        members = dict.fromkeys(groups.get((dim, tag), []), np.arange(cell_count))
        yield element_type, rows[:, 1:], members


def _read_nodes_v2(section: _Section) -> tuple[Nodes, Array]:
    node_count = section.read_count()
    if section.is_text:
        rows = section.read_values("d", 4 * node_count).reshape(node_count, 4)
        return rows[:, 0].astype(np.int64), rows[:, 1:]
    rows = section.read_values("i,3d", node_count)
    return rows["f0"], rows["f1"]


def _iter_blocks_v2(section: _Section) -> Iterator[_Block]:
    """A record is one cell's line in a text file, or a header and its cells in a binary file."""
    remaining, rows_by_type = section.read_count(), dict[int, list[Nodes]]()
    is_text = section.is_text
    data = section.unread if is_text else section.read_values("i", len(section.unread) // 4)
    header, cell_start = (np.s_[1:3], 0) if is_text else (np.s_[:3], 3)
    while remaining > 0:
        if len(data) < 4:
            raise ValueError("a section is shorter than its header states")
        element_type, cell_count, tag_count = (data[1], 1, data[2]) if is_text else data[:3]
        node_count = _get_node_count(element_type)
        width = (3 if is_text else 1) + tag_count + node_count
        length, record_count = cell_start + cell_count * width, 1
        if not (cell_count > 0 and tag_count >= 0 and length <= len(data)):
            raise ValueError("its list of elements is corrupt")
        # Exponential search for the consecutive records that have the same header.
        limit = min(remaining // cell_count, len(data) // length)
        while (trial_count := min(2 * record_count, limit)) > record_count:
            headers = data[: trial_count * length].reshape(trial_count, length)[:, header]
            record_count = int(np.append((headers != headers[0]).any(axis=1), True).argmax())
            if record_count < trial_count:
                break
        records, data = np.split(data, [record_count * length])
        rows = records.reshape(record_count, length)[:, cell_start:].reshape(-1, width)
        tags = rows[:, -node_count - tag_count] * (tag_count > 0)
        tagged_rows = np.column_stack([tags, rows[:, -node_count:]])
        rows_by_type.setdefault(element_type, []).append(tagged_rows)
        remaining -= len(rows)
    for element_type, parts in rows_by_type.items():
        rows = np.vstack(parts)
        groups = {tag: np.flatnonzero(rows[:, 0] == tag) for tag in np.unique(rows[:, 0]) if tag}
        yield element_type, rows[:, 1:], groups


def _get_node_count(element_type: int) -> int:
    if not 1 <= element_type <= len(_NODE_COUNTS):
        raise ValueError(f"it has elements of type {element_type}; use first or second order")
    return _NODE_COUNTS[element_type - 1]
