"""Writes report.html, with its figures and tables as files beside it."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from noctule.formats.text.result_csv import write_csv
from noctule.reports import advice, drawing, labels, tables
from noctule.reports.fidelity import fidelity_figure
from noctule.reports.gantt import gantt_figure
from noctule.reports.grouping import RECORDED, Study
from noctule.reports.overview import intervals_figure, pareto_figure
from noctule.reports.ratios import Standings
from noctule.reports.timelines import power_figure, spending_figure
from noctule.reports.trust import trust_in
from noctule.reports.waits import wait_rows, wait_tables, waits_figure
from noctule.reports.workflows import workflow_figure
from noctule.reports.yearly import who_pays
from noctule.study.forking import in_forks
from noctule.study.output.publishing import publishing
from noctule.study.output.results import FIGURES, PAGE, TABLES

_MOST_SHOWCASES = 4
_MOST_PANELS = 6
_MOST_GROUPS = 50


Drawn = dict[str, str]  # A figure's `file` and `png`. It stays empty if there is nothing to draw.


@dataclass(frozen=True)
class _Files:
    folder: Path
    _orders: dict[str, tuple[Callable[[], Figure | None], Drawn]] = field(default_factory=dict)

    def figure(self, name: str, make: Callable[[], Figure | None]) -> Drawn:
        """What it returns is filled in by `draw`, which takes the last first."""
        self._orders[name] = make, {}
        return self._orders[name][1]

    def draw(self, workers: int) -> None:
        tasks = {name: partial(self._draw, name) for name in self._orders}
        for name, drawn in in_forks(tasks, workers, lambda _: None).items():
            self._orders[name][1].update(drawn)

    def _draw(self, name: str, _: object) -> Drawn:
        if (figure := self._orders[name][0]()) is None:
            return {}
        (self.folder / FIGURES).mkdir(exist_ok=True)
        drawing.save(figure, self.folder / FIGURES / name)
        png = (self.folder / FIGURES / f"{name}.png").read_bytes()
        return {"file": f"{FIGURES}/{name}", "png": base64.b64encode(png).decode()}

    def table(self, name: str, table: pd.DataFrame) -> None:
        (self.folder / TABLES).mkdir(exist_ok=True)
        write_csv(self.folder / TABLES / f"{name}.csv", table)


def write_page(standings: Standings, workers: int = 1) -> Path:
    """So many figures are drawn at once, in forks of this process."""
    study, chosen = standings.study, advice.advise(standings)
    foremost = _foremost(standings, chosen.choice)
    colour, shown = drawing.colours(foremost), [*foremost[:_MOST_PANELS], RECORDED]
    # Each takes seconds to draw, and further settings of one workload look much alike.
    cases = study.showcases(min(max(study.runs["workload"].nunique(), 2), _MOST_SHOWCASES))
    own = PAGE, FIGURES, TABLES
    with publishing(study.folder, True, only=own, expected=own) as draft, drawing.house_style():
        files = _Files(draft)
        for name, table in tables.csv_tables(standings).items():
            files.table(name, table)
        overview = {}
        if len(standings.schedulers) > 1:
            overview["intervals"] = files.figure("intervals", partial(intervals_figure, standings, colour))
            overview["pareto"] = files.figure("pareto", partial(pareto_figure, standings, colour))
        showcases = [
            _showcase(
                study,
                runs[runs["candidate"].isin(shown)],
                colour,
                files,
                f"-{number}" if number > 1 else "",
            )
            for number, runs in enumerate(cases, 1)
        ]
        files.draw(workers)
        loader = jinja2.PackageLoader("noctule.reports", ".")
        environment = jinja2.Environment(
            loader=loader,
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        page = environment.get_template("page.html").render(
            standings=standings,
            study=study,
            chosen=chosen,
            payers=who_pays(standings, chosen.choice),
            nearness=trust_in(study).text,
            overview=overview,
            showcases=showcases,
            run_count=int((study.runs["candidate"] != RECORDED).sum()),
            version=version("noctule"),
            rule=advice,
            measures=labels,
            tables=tables,
        )
        (draft / PAGE).write_text(page, encoding="utf-8")
    return study.folder / PAGE


def _foremost(standings: Standings, choice: str) -> list[str]:
    """The order in which schedulers get a panel and a colour: baseline, choice, Pareto set, slowdown."""
    by_slowdown = list(standings.ratios.loc[standings.schedulers].sort_values(labels.SLOWDOWN).index)
    on_front = [name for name in by_slowdown if name in standings.pareto]
    return list(dict.fromkeys([standings.study.baseline, choice, *on_front, *by_slowdown]))


def _showcase(
    study: Study, runs: pd.DataFrame, colour: dict[str, str], files: _Files, suffix: str
) -> dict[str, Any]:
    folders = {name: study.run_folder(run) for name, run in zip(runs["candidate"], runs["run"], strict=True)}
    simulated = {name: run for name, run in folders.items() if name != RECORDED}
    baseline = next(iter(simulated.items()))
    waits = wait_tables(folders)
    by_size, by_user = waits["hosts"], waits["user"]
    for key, table in waits.items():
        if len(table) or key == "user":
            files.table(f"waits_by_{'size' if key == 'hosts' else key}{suffix}", table)
    powers, assumed = {name: run.power() for name, run in simulated.items()}, study.assumes_watts
    is_priced = {"cost", "carbon_kg"} & baseline[1].metrics.keys()
    return {
        "title": ", ".join(filter(None, runs[["setting", "case"]].iloc[0])),
        "candidates": list(folders),
        "groups": {
            key: wait_rows(waits[key], key, list(folders), _MOST_GROUPS)
            for key in ("partition", "account", "hosts", "user")
            if waits[key][key].nunique() > 1
        },
        "diagnosis": baseline[1].record.get("fidelity", ()),
        "waits": files.figure(f"waits{suffix}", partial(waits_figure, by_size, by_user, colour)),
        "fidelity": files.figure(f"fidelity{suffix}", partial(fidelity_figure, *baseline, colour)),
        "workflow": files.figure(f"workflow{suffix}", partial(workflow_figure, simulated)),
        "spending": is_priced
        and files.figure(f"cost_and_carbon{suffix}", partial(spending_figure, powers, colour, assumed)),
        "power": files.figure(f"power{suffix}", partial(power_figure, powers, assumed)),
        "gantt": files.figure(f"gantt{suffix}", partial(gantt_figure, simulated)),
    }
