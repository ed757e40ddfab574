"""The registry of samplers: each name for `sample(method=...)`, and its `kernel.Method`.

The entries are import paths, so that the command line lists them without importing NumPy.
"""

METHODS = {
    "adaptive": "pde_dci.bayes.mcmc.samplers.adaptive:METHOD",
    "hmc": "pde_dci.bayes.mcmc.samplers.hmc:METHOD",
    "pcn": "pde_dci.bayes.mcmc.samplers.pcn:METHOD",
}
