# What package.py runs with. `make install` and `make package` create this environment.
name: tidegate-package
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - patchelf
