"""Start the command line for `python -m plandiff`."""

from plandiff.cli import main

main()
