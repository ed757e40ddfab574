from .reading import MeshArrays as MeshArrays
from .reading import read_arrays as read_arrays
