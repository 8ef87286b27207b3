# The oldest QGIS that we support: `make test-qgis-3.40`.
name: sdm-qgis-3.40
channels:
  - conda-forge
  - nodefaults
dependencies:
  - qgis=3.40
  - numpy
  - scipy
  - pandas
  - jinja2
  - matplotlib-base
  - charset-normalizer
  - openpyxl
  - scikit-learn
  - threadpoolctl
  - distributed
  - pytest
  - pytest-xdist
  - hypothesis
  - bandit
  - pip
  - setuptools>=77
