from qecsweep.cli import main

main()
