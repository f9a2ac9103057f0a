from exchange8.cli.main import main

main()
