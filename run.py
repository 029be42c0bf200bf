"""`python run.py ARGS` is the same as `foldwise ARGS`."""

from pipeline.cli import main

if __name__ == "__main__":
    main()
