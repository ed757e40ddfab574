"""When a sequence of factorisations switches from SuiteSparse to the multifrontal kernels.

The kernels save over half of each factorisation, but have two fixed costs: loading or compiling
them, once per process, and the symbolic phase, once per pattern. The length of the sequence is
unknown, so this is the ski-rental problem: use SuiteSparse until the forgone savings are comparable
to the fixed cost. The defaults are for a matrix near the boundary between small and large.
"""

from dataclasses import dataclass


@dataclass
class MultifrontalPolicy:
    """The fixed costs, each as the number of factorisations whose savings amortise it.

    Attributes:
        small_cost: For a small matrix, whose symbolic phase is negligible. It is the cost of
            loading the kernels, so it is 0 once that has been paid.
        large_cost: For a large matrix, where the symbolic phase dominates.
    """

    small_cost: int = 63
    large_cost: int = 3

    def should_switch(self, factorization_count: int, is_small: bool) -> bool:
        """Return whether to use the kernels after `factorization_count` earlier factorisations."""
        return factorization_count >= (self.small_cost if is_small else self.large_cost)

    def record_kernels_loaded(self) -> None:
        """Remove the cost of loading the kernels from later decisions."""
        self.small_cost = 0


PROCESS_POLICY = MultifrontalPolicy()  # Shared, since all models use the same loaded kernels.
