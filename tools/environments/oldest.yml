# The oldest libraries that the engine supports, without QGIS: `make test-oldest`.
name: sdm-oldest
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.10
  - numpy=1.24
  - scipy=1.10
  - pandas=1.5
  - scikit-learn=1.3
  - gdal=3.6
  - jinja2
  - matplotlib-base=3.6
  - charset-normalizer
  - openpyxl
  - pytest
  - pytest-xdist
  - hypothesis
  - geopandas-base
  - pyproj
  - bandit
