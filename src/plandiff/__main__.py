from plandiff.cli import main

main()
