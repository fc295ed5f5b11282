from wakeheads.cli import main

main()
