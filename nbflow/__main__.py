"""`python -m nbflow` is the `nbflow` command."""

from nbflow.cli.main import main

if __name__ == "__main__":
    main()
