"""Write runs.csv and measured.csv, beside this file, with the diffusion benchmark."""

from pathlib import Path

import numpy as np
from scipy import stats

import pde_dci as dci
from pde_dci import benchmarks

output_directory = Path(__file__).parent
problem = benchmarks.diffusion()

runs = dci.run(problem.model, problem.initial, samples=2000, rng=0)
table = np.column_stack([np.arange(1, len(runs) + 1), runs.parameters, runs.outputs])
np.savetxt(
    output_directory / "runs.csv", table, "%.6g", ",", header="run,lambda1,lambda2,q", comments=""
)

# The specimens that were "measured" have parameters that the update does not know.
truth = dci.Independent(lambda1=stats.norm(0.1, 0.04), lambda2=stats.norm(0, 0.1))
specimens = dci.run(problem.model, truth, samples=300, rng=1)
np.savetxt(output_directory / "measured.csv", specimens.outputs, "%.4f", header="q", comments="")
