"""The files of a chain store, in format 1. docs/bayes.md describes them.

The constants below are the schema. The files hold no Python names, and a column never moves.
"""

from pathlib import Path

import numpy as np

from pde_dci.bayes.initialization import Initialization
from pde_dci.bayes.low_rank_gaussian import LowRankGaussian
from pde_dci.bayes.mcmc.kernel import State, StepInfo, Trace
from pde_dci.bayes.modes import Mode
from pde_dci.execution.store.segments import Segment, read_segments

# A row here has one key, a scalar and a (d,) vector. The key _CHAIN_KEY marks a chain's initial
# potential and position. The key i ≥ 0 marks mode i: first its log mass and mean, and then one row
# per scale and direction.
_START_DIRECTORY = "start"
_CHAIN_KEY = -1

# A row here has the keys (chain, draw), and these columns. Those that are not listed are zero.
_DRAW_DIRECTORY = "chains"
_COUNT_COLUMNS = {
    "solve_count": 0,
    "failure_count": 1,
    "accepted_count": 2,
    "subchain_acceptance": 7,
}
_METHOD_COLUMNS = {
    "adaptive": {"independent_count": 3, "independent_accepted_count": 4},
    "hmc": {"nonfinite_count": 3},
}
_POTENTIAL = 8
_POSITION = 9  # The first of d columns. The sampler's auxiliary values follow them.


class ChainCheckpoint:
    """Reads and writes the chains of one `method` in a locked store `directory`."""

    def __init__(self, directory: Path, method: str) -> None:
        self.directory = directory
        self._start_directory = directory / _START_DIRECTORY
        self._draw_directory = directory / _DRAW_DIRECTORY
        self._segment = Segment(self._draw_directory)
        self._count_columns = _COUNT_COLUMNS | _METHOD_COLUMNS.get(method, {})

    def read_initialization(self) -> Initialization | None:
        if (stored := read_segments(self._start_directory)) is None:
            return None
        keys, scalars, vectors = stored[0][:, 0], stored[1][:, 0], stored[1][:, 1:]
        modes = []
        for key in range(int(keys.max()) + 1):
            first, others = np.split(np.flatnonzero(keys == key), [1])
            gaussian = LowRankGaussian(vectors[first][0], vectors[others], scalars[others])
            modes.append(Mode(gaussian, scalars[first][0]))
        return Initialization(modes, vectors[keys == _CHAIN_KEY], scalars[keys == _CHAIN_KEY])

    def write_initialization(self, initialization: Initialization) -> None:
        tables = {
            _CHAIN_KEY: np.column_stack([initialization.potentials, initialization.positions])
        }
        for key, mode in enumerate(initialization.modes):
            axes = np.column_stack([mode.gaussian.scales, mode.gaussian.directions])
            tables[key] = np.vstack([[mode.log_mass, *mode.gaussian.mean], axes])
        keys = np.repeat(list(tables), list(map(len, tables.values())))
        self._start_directory.mkdir(exist_ok=True)
        self._draw_directory.mkdir(exist_ok=True)
        Segment(self._start_directory).append(keys[:, None], np.vstack(list(tables.values())))

    def read_draws(self, dimension: int) -> dict[int, Trace]:
        """Return a trace for each stored chain, up to its first missing draw."""
        if (stored := read_segments(self._draw_directory)) is None:
            return {}
        (keys, table), traces = stored, {}
        for chain in np.unique(keys[:, 0]):
            indices = np.flatnonzero(keys[:, 0] == chain)
            numbers, first_indices = np.unique(keys[indices, 1], return_index=True)
            rows = table[None, indices[first_indices[numbers == np.arange(len(numbers))]]]
            position, auxiliary = np.split(rows[..., _POSITION:], [dimension], axis=-1)
            counts = {name: rows[..., column] for name, column in self._count_columns.items()}
            states = State(position, rows[..., _POTENTIAL], auxiliary)
            traces[int(chain)] = Trace.pack_info(states, StepInfo(**counts))
        return traces

    def write_draws(self, chains: list[int], first_draw: int, trace: Trace) -> None:
        """Append the draws of `chains`, numbered from `first_draw`."""
        states, counts = trace.states, trace.info._asdict()
        scalars = np.zeros((len(chains), trace.length, _POSITION))
        scalars[..., _POTENTIAL] = states.potential
        for name, column in self._count_columns.items():
            scalars[..., column] = counts[name]
        rows = np.concatenate([scalars, states.position, states.auxiliary], axis=-1)
        keys = np.meshgrid(chains, first_draw + np.arange(trace.length), indexing="ij")
        self._segment.append(np.stack(keys, -1).reshape(-1, 2), rows.reshape(-1, rows.shape[2]))
