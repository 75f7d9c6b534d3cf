"""Prints a table, and puts it into the page of docs/results that has a place for it."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd

PAGES = Path(__file__).parents[1] / "docs/results"
Result = TypeVar("Result")


def markdown(table: pd.DataFrame) -> str:
    cells = table.map(lambda cell: f"{cell:.3f}" if isinstance(cell, float) else cell, "ignore")
    cells = cells.astype(object).fillna("").reset_index()
    rows = (cells.columns, ["---"] * cells.shape[1], *cells.to_numpy())
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def publish(name: str, table: pd.DataFrame) -> None:
    """Its place is the table that follows the line `<!-- table: NAME -->`. An installation has no pages."""
    print(text := markdown(table), flush=True)
    place = re.compile(rf"(<!-- table: {re.escape(name)} -->\n\n)(\|.*\n)*")
    for page in PAGES.glob("*.md"):
        if place.search(before := page.read_text("utf-8")):
            page.write_text(place.sub(lambda found: found[1] + text, before), "utf-8")


def publish_rows(name: str, rows: Iterable[Sequence[object]], *titles: str) -> None:
    publish(name, pd.DataFrame(rows, columns=titles).set_index(titles[0]))


def chosen(*parts: Callable[[], Result]) -> list[Callable[[], Result]]:
    """Those that the command line names, or else all."""
    by_name = {part.__name__: part for part in parts}
    if strangers := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"there is no part {min(strangers)}; choose from {', '.join(by_name)}")
    return [by_name[name] for name in sys.argv[1:] or by_name]
