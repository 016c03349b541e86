# What the web page is built and linted with. `make` creates this environment; package-lock.json has the rest.
name: tidegate-ui
channels: [conda-forge, nodefaults]
dependencies:
  - nodejs=24
