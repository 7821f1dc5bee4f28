from tailgate_cli.main import main

main()
