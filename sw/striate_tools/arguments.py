"""The command-line options that select an Executor."""

from argparse import ArgumentParser, Namespace

from .executor import Executor


def add_executor_options(parser: ArgumentParser, default_description: str = "1") -> None:
    """Add `--jobs` and `--scheduler`. `default_description` appears in the help for `--jobs`."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help=f"number of processes (default: {default_description})",
    )
    group.add_argument(
        "--scheduler", metavar="ADDRESS", help="use the Dask cluster at this address instead"
    )


def create_executor(options: Namespace, default: Executor | None = None) -> Executor:
    """Return the executor that `options` selects, or else `default`, or else a serial executor."""
    if options.jobs is None and options.scheduler is None:
        return default or Executor()
    return Executor(1 if options.jobs is None else options.jobs, options.scheduler)
