"""`python -m clusterjury`."""

from clusterjury.cli.app import main

if __name__ == "__main__":
    main()
