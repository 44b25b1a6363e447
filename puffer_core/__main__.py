from puffer_core.cli import main

main()
