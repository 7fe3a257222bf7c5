from mpctensor.cli import main

main()
