from evsolve.cli import main

main()
