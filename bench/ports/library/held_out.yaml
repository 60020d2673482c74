# The gate never makes these runs. They show whether a mutant changes what the cases leave out.
program: main.py
runs:
  - {name: out, args: [lend, Ulysses, Cy]}
  - {name: reserve, args: [reserve, Ulysses, Cy]}
