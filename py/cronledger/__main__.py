from cronledger.cli.main import main

main()
