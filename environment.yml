# What `make demo` and `make test` run in. Plugin users need none of this: QGIS brings its own Python.
name: sdm-toolbox
channels:
  - conda-forge
  - nodefaults
dependencies:
  - qgis=3.44
  - numpy
  - scipy
  - pandas
  - matplotlib-base
  - jinja2
  - charset-normalizer
  - openpyxl
  - scikit-learn
  - threadpoolctl
  - distributed
  - pytest
  - pytest-xdist
  - hypothesis
  - geopandas-base  # only for the tests
  - pyproj
  - ruff=0.16  # its formatting changes between versions
  - mypy
  - bandit
  - pip
  - setuptools>=77
