name: pde-dci
channels:
  - conda-forge
dependencies:
  # DOLFINx has no Python 3.15 build.
  - python=3.14
  - fenics-dolfinx=0.11
  - mpich
  - mpi4py
  - petsc4py
  # The solver otherwise selects BLIS, with which CHOLMOD is slow.
  - libblas * *openblas
  - h5py
  - matplotlib-base
  # Numba 0.68 requires NumPy below 2.6.
  - numpy=2.5
  - scipy
  - pip
  # The other libraries come from pip, whose Numba and PyArrow are newer than conda-forge's.
  - pip:
      - --editable=.[dev]
