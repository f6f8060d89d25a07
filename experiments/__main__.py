"""`python -m experiments [NAME] [--quick | --full] [--keep] [settings]` replicates a paper, or lists them."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import rich
import tyro
from rich.table import Table
from rich.text import Text

from experiments import NAMES, records
from gated_jax.errors import GatedJaxError


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m experiments", description=__doc__, add_help=False, allow_abbrev=False)
    parser.add_argument("name", nargs="?", choices=NAMES)
    parser.add_argument("--out", type=Path, default=Path("runs/experiments"), help="where the record goes")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="a small version, in under a minute")
    size.add_argument("--full", action="store_true", help="the size for a GPU, where that differs from the default")
    parser.add_argument("--keep", action="store_true", help="store the record, and rewrite docs/replications.md")
    options, rest = parser.parse_known_args(arguments)
    if options.quick and options.keep:
        parser.error("a quick run is not worth keeping")
    if "--help" in rest or "-h" in rest:
        parser.print_help()
    if options.name is None:
        for name in NAMES:
            print(f"{name:22}{str(records.script(name).__doc__).splitlines()[0]}")
    else:
        script = records.script(options.name)
        preset = "QUICK" if options.quick else "FULL" if options.full else "the default"
        settings = tyro.cli(script.Settings, default=getattr(script, preset, script.Settings()), args=rest)
        folder = records.RESULTS if options.keep else options.out
        table = Table("Figure", "Measured", "Published", caption=Text(f"recorded in {folder}"))
        for row in records.cells(records.run_and_record(options.name, settings, folder)):
            table.add_row(*map(Text, row))
        rich.print(table)
    if options.keep:
        records.PAGE.write_text(records.page(), "utf-8")


if __name__ == "__main__":
    try:
        main()
    except GatedJaxError as error:
        sys.exit(f"error: {error}")
