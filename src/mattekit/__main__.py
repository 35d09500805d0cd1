from mattekit.cli import main

main()
