"""The append-only files in which a store keeps runs. docs/formats.md describes them."""

import os
import secrets
import struct
import time
import zlib
from pathlib import Path

import numpy as np

from pde_dci._types import Array

SEGMENT_PATTERN = "*.runs"
_HEADER = struct.Struct("<QII")  # Rows, parameters, outputs.
_CHECKSUM = struct.Struct("<I")
_SYNC_INTERVAL_SECONDS = 2.0


class Segment:
    """One writer's file. No other process appends to it, so only its end can be truncated."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._path: Path | None = None
        self._sync_time = time.monotonic()

    def append(self, parameters: Array, outputs: Array) -> None:
        body = _HEADER.pack(*parameters.shape, outputs.shape[1])
        body += np.hstack([parameters, outputs]).astype("<f8").tobytes()
        path = self._path or self._directory / f"{secrets.token_hex(8)}.runs"
        self._path = None  # After a failed write, nothing may follow in this file.
        with path.open("ab") as file:
            file.write(body + _CHECKSUM.pack(zlib.crc32(body)))
            # Closing the file suffices if the process is killed; fsync bounds a power failure.
            if time.monotonic() - self._sync_time > _SYNC_INTERVAL_SECONDS:
                file.flush()
                os.fsync(file.fileno())
                self._sync_time = time.monotonic()
        self._path = path


def read_segments(directory: Path) -> tuple[Array, Array] | None:
    """Return the parameters and outputs of every complete block in `directory`, if there is any."""
    blocks = [
        block for path in sorted(directory.glob(SEGMENT_PATTERN)) for block in _read_blocks(path)
    ]
    if not blocks:
        return None
    # Blocks that disagree in shape come from a model that failed its checks.
    widths = [(parameters.shape[1], outputs.shape[1]) for parameters, outputs in blocks]
    matching = [block for block, width in zip(blocks, widths, strict=True) if width == widths[0]]
    parameters, outputs = map(np.concatenate, zip(*matching, strict=True))
    return parameters.astype(float, copy=False), outputs.astype(float, copy=False)


def _read_blocks(path: Path) -> list[tuple[Array, Array]]:
    data = memoryview(path.read_bytes())
    blocks = []
    while len(data) >= _HEADER.size:
        n, d, k = _HEADER.unpack_from(data)
        end = _HEADER.size + 8 * n * (d + k)
        if data[end : end + _CHECKSUM.size] != _CHECKSUM.pack(zlib.crc32(data[:end])):
            break
        values = np.frombuffer(data[_HEADER.size : end], "<f8").reshape(n, d + k)
        blocks.append((values[:, :d], values[:, d:]))
        data = data[end + _CHECKSUM.size :]
    return blocks
