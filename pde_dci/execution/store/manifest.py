"""A store's description of its campaign's inputs, which a later campaign must match."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from pde_dci._types import Array
from pde_dci.distributions import JointDistribution
from pde_dci.execution.store.segments import SEGMENT_PATTERN

FORMAT = 1
_MANIFEST_NAME = "store.json"
_PROBE_COUNT = 8
MISMATCH_HINT = "It was left untouched. Use another directory, or undo the change."


class StoreError(ValueError):
    """A store is damaged or locked, or was filled with another model, distribution or seed."""


def read_manifest(directory: Path) -> dict[str, Any]:
    path = directory / _MANIFEST_NAME
    if not path.exists() and not any(directory.glob(f"*/{SEGMENT_PATTERN}")):
        return {"format": FORMAT}
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["format"]
    except FileNotFoundError, ValueError, KeyError, TypeError:
        raise StoreError(
            f"{path} is missing or damaged. Restore it, or use another directory."
        ) from None
    if version != FORMAT:
        raise StoreError(
            f"{path} has format {version!r}, and this version reads {FORMAT}. Upgrade pde-dci."
        )
    return manifest


def merge_manifest(
    directory: Path, initial: JointDistribution | None, settings: dict[str, Any]
) -> dict[str, Any]:
    """Add this campaign's inputs to the stored manifest. Raise StoreError if they conflict."""
    manifest = read_manifest(directory)
    if not any(directory.glob(f"*/{SEGMENT_PATTERN}")):
        manifest = {"format": FORMAT}  # An empty store constrains nothing.
    for name, value in settings.items():
        if value is not None and manifest.setdefault(name, value) != value:
            raise StoreError(
                f"The store {directory} was filled with {name} {manifest[name]}, not {value}. "
                f"{MISMATCH_HINT}"
            )
    if initial is not None:
        probes = initial.sample(_PROBE_COUNT, np.random.default_rng(0)).reshape(_PROBE_COUNT, -1)
        stored = np.array(manifest.setdefault("probes", probes.tolist()))
        actual = _compute_signature(initial, stored) if stored.shape == probes.shape else []
        expected = manifest.setdefault("signature", actual)
        if len(expected) != len(actual) or not np.allclose(expected, actual, rtol=1e-9, atol=1e-9):
            raise StoreError(
                f"The store {directory} was filled from another initial distribution. "
                f"{MISMATCH_HINT}"
            )
    return manifest


def write_manifest(directory: Path, manifest: dict[str, Any]) -> None:
    if manifest != read_manifest(directory) or not (directory / _MANIFEST_NAME).exists():
        temporary_path = directory / f"{_MANIFEST_NAME}.new"
        with temporary_path.open("w", encoding="utf-8") as file:
            json.dump(manifest, file)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(directory / _MANIFEST_NAME)


def _compute_signature(initial: JointDistribution, probes: Array) -> list[float]:
    """Numbers that change with the distribution, but not with a library's random streams."""
    values = [np.nan_to_num(np.ravel(initial.logpdf(probes)), neginf=-1e300)]
    for marginal, column in zip(initial.marginals, probes.T, strict=False):
        values.append(marginal.cdf(column))
    return np.concatenate(values).tolist()
