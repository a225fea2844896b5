from formrelay.cli import main

main()
