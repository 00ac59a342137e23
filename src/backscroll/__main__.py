from backscroll.cli.main import main

main()
