"""Distribution of work over MPI ranks. Serial is the same code with one rank, and needs no MPI.

Every function that takes `comm` is collective over it, and has the same outcome on all ranks.
"""

from pde_dci.parallel.collectives import (
    gather,
    is_equal_on_all_ranks,
    on_every_rank,
    on_root,
    shared_seed,
)
from pde_dci.parallel.communicators import (
    SERIAL_COMM,
    Comm,
    Communicator,
    abort,
    communicator,
    group,
    wait_for_ranks,
)
from pde_dci.parallel.scheduler import map_blocks, ordered_map

__all__ = [
    "SERIAL_COMM",
    "Comm",
    "Communicator",
    "abort",
    "communicator",
    "gather",
    "group",
    "is_equal_on_all_ranks",
    "map_blocks",
    "on_every_rank",
    "on_root",
    "ordered_map",
    "shared_seed",
    "wait_for_ranks",
]
