# The dependencies are declared in pyproject.toml.
name: qdlib
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - -e .[book]
