from purerl_cli.app import main

main()
