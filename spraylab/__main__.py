from spraylab.cli.main import main

main()
