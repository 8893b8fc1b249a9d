"""`python -m partwise` is the `partwise` command."""

from partwise.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
