from .covariances import exponential as exponential
from .covariances import matern as matern
from .covariances import squared_exponential as squared_exponential
from .domains import Domain as Domain
from .expansion import karhunen_loeve as karhunen_loeve
from .series import Series as Series
from .truncation import Truncated as Truncated
