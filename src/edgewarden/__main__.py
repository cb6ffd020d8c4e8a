from edgewarden.cli import main

main()
