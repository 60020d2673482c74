# The gate never makes this run. It shows whether a mutant changes what the case leaves out.
program: app.py
visits:
  - {get: /recipes/scones}
  - {get: "/swap/butter?diet=vegan"}
  - {get: "/swap/flour?diet=vegan"}
runs: [{name: tea}]
