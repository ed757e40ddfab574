from .chains import Chains as Chains
from .gaussian import Gaussian as Gaussian
from .mcmc import sample as sample
from .posterior import Posterior as Posterior
