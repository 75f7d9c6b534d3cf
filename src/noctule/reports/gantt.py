"""evalys Gantt charts of one stretch of time, with power states and outages."""

from collections.abc import Mapping
from types import SimpleNamespace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

from noctule.formats.batsim_outputs import TOWARDS_COMPUTE, TOWARDS_SLEEP, parse_ranges
from noctule.model.schedule import Power
from noctule.reports.drawing import INK, blank, short
from noctule.reports.evalys_gantt import GanttVisualization
from noctule.reports.labels import DURATION_UNITS, unit_for
from noctule.study.output.run_folder import RunFolder

_FEWEST_JOBS, _MOST_JOBS = 500, 6000  # That start within the stretch.
_WAITS_S = (600, 3600, 6 * 3600, 86400)
_WAIT_COLOURS = {
    "waited under 10 min": "#d7efd0",
    "under 1 h": "#9ed8c0",
    "under 6 h": "#62c0d0",
    "under a day": "#3f8fd6",
    "longer": "#8574d1",
}
_ASLEEP, _SWITCHING, _DOWN = "#59626b", "#f2a93b", "#d62839"
_MOST_LINES = 1024  # Of hosts in a panel, which is five times its pixels.
_PIXELS = (240, 1300)  # Of a panel's power states: hosts by instants.


class _Gantt(GanttVisualization):  # type: ignore[misc]
    """Draws all rectangles of one look as one path, which is far faster than evalys's own one by one."""

    COLUMNS = (*GanttVisualization.COLUMNS, "waiting_time")

    @property
    def axes(self) -> Axes:
        axes: Axes = self._ax
        return axes

    def _draw(self, df: pd.DataFrame) -> None:
        row, first, end = _blocks(df["allocated_resources"], self.axes.get_ylim()[1])
        jobs = df.take(row)
        looks = pd.DataFrame(
            {
                "shade": np.array(list(_WAIT_COLOURS.values()))[np.digitize(jobs["waiting_time"], _WAITS_S)],
                # An outline would hide a block that is only a sliver of the machine, and blacken a brief one.
                "is_thick": (end - first) * 150 >= end.max(initial=0),
                "is_brief": jobs["execution_time"].to_numpy() * 600 < np.ptp(self.axes.get_xlim()),
            }
        )
        corners = _corners(jobs["starting_time"], jobs["finish_time"], first, end)
        for (shade, is_thick, is_brief), blocks in looks.groupby(list(looks)):
            self.axes.add_artist(
                PathPatch(
                    Path.make_compound_path_from_polys(corners[blocks.index]),
                    facecolor=shade,
                    edgecolor=shade if is_brief else INK,
                    linewidth=0.25 if is_thick else 0,
                    snap=False,
                    rasterized=len(row) > 5000,
                )
            )


def gantt_figure(runs: Mapping[str, RunFolder]) -> Figure:
    """A panel per run. The stretch is chosen on the first."""
    first_run = next(iter(runs.values()))
    span_s = _stretch(first_run, max(run.metrics["makespan_s"] for run in runs.values()))
    unit_s, unit = unit_for(span_s[1] / 4, DURATION_UNITS)
    figure = blank(0.8 + 1.75 * len(runs))
    grid = figure.add_gridspec(len(runs), 1)
    legend = dict(_WAIT_COLOURS)
    for number, (name, run) in enumerate(runs.items()):
        chart = _Gantt(SimpleNamespace(fig=figure, spec=grid[number]), title=short(name, 90))
        axes, hosts = chart.axes, run.record["platform"]["hosts"]
        axes.set(xlim=np.divide(span_s, unit_s), ylim=(0, hosts))
        jobs, origin_s = _jobs_within(run, span_s, unit_s)
        if len(jobs):
            # evalys's own JobSet would take ten times as long as all the rest, to parse the host sets.
            chart.build(SimpleNamespace(df=jobs, res_bounds=SimpleNamespace(inf=0, sup=hosts - 1)))
        states = _power_states(run, span_s, origin_s, hosts)
        if states.any():
            shades = ListedColormap(["white", _SWITCHING, _ASLEEP, _SWITCHING])
            extent = (span_s[0] / unit_s, span_s[1] / unit_s, 0, hosts)
            style = {"origin": "lower", "aspect": "auto", "interpolation": "none", "zorder": 0}
            axes.imshow(states, shades, vmin=0, vmax=len(Power) - 1, extent=extent, **style)  # type: ignore[arg-type]
            legend |= {"asleep": _ASLEEP, "switching": _SWITCHING}
        down = run.outages().query("end_s > @span_s[0] and start_s < @span_s[1]")
        if len(down):
            corners = _corners(
                down["start_s"] / unit_s, down["end_s"] / unit_s, down["first_host"], down["last_host"] + 1
            )
            axes.add_collection(PolyCollection(list(corners), color=_DOWN, linewidths=2))
            legend["down"] = _DOWN
        axes.set(xlim=np.divide(span_s, unit_s), ylim=(0, hosts), ylabel="Host")
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda host, _: f"{host:,.0f}"))
        axes.tick_params(labelbottom=number == len(runs) - 1)
        axes.grid(False)
    axes.set_xlabel(f"Time since the first submission, {unit}")
    patches = [Patch(facecolor=shade, label=label) for label, shade in legend.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=len(patches), columnspacing=1.4)
    return figure


def _stretch(run: RunFolder, end_s: float) -> tuple[float, float]:
    """A short run whole. Of a long one, the time around a failure or else around the middle job."""
    jobs = run.jobs(["start_s", "run_s", "resources", "attempts"]).dropna().sort_values("start_s")
    if len(jobs) <= 2 * _FEWEST_JOBS:
        return 0.0, end_s
    starts_s = jobs["start_s"].to_numpy(float)
    interrupted = np.flatnonzero(jobs["attempts"] > 1)
    middle = interrupted[len(interrupted) // 2] if len(interrupted) else len(jobs) // 2
    first = max(middle - _FEWEST_JOBS // 2, 0)
    # The jobs that fill the machine should show as boxes, and not as stripes from edge to edge.
    area = jobs["run_s"] * jobs["resources"]
    typical_s = np.quantile(jobs["run_s"], 0.5, weights=area, method="inverted_cdf")
    shortest_s, longest_s = (starts_s[first:][:count][-1] for count in (_FEWEST_JOBS, _MOST_JOBS))
    last_s = np.clip(starts_s[first] + 8 * typical_s, shortest_s, longest_s)
    return starts_s[first], max(last_s, starts_s[first] + typical_s)


def _jobs_within(run: RunFolder, span_s: tuple[float, float], unit_s: float) -> tuple[pd.DataFrame, float]:
    """Also Batsim's time at the first submission."""
    times = ["submission_time", "starting_time", "execution_time", "finish_time"]
    jobs = run.batsim_table("jobs", ["job_id", "allocated_resources", "waiting_time", *times])
    origin_s = float(jobs["submission_time"].min())
    jobs = jobs[(jobs["finish_time"] - origin_s > span_s[0]) & (jobs["starting_time"] - origin_s < span_s[1])]
    jobs[["submission_time", "starting_time", "finish_time"]] -= origin_s
    jobs[times] = jobs[times] / unit_s
    return jobs.rename(columns={"job_id": "jobID"}), origin_s


def _blocks(host_sets: "pd.Series[str]", hosts: float) -> tuple[NDArray[np.int64], ...]:
    """Each block's job, first host and end host. A large machine is drawn from evenly spread hosts."""
    ranges, row = parse_ranges(host_sets)
    step = int(-(-hosts // _MOST_LINES))
    first, end = (-(-ranges // step) * step).T
    first, end, row = first[first < end], np.minimum(end[first < end], int(hosts)), row[first < end]
    begins = np.ones(len(row), bool)
    begins[1:] = (row[1:] != row[:-1]) | (first[1:] != end[:-1])
    return row[begins], first[begins], end[np.roll(begins, -1)]


def _power_states(
    run: RunFolder, span_s: tuple[float, float], origin_s: float, hosts: int
) -> NDArray[np.int8]:
    """The `Power` of evenly spread hosts at evenly spread instants."""
    states = np.zeros((min(hosts, _PIXELS[0]), _PIXELS[1]), np.int8)
    if not run.has_batsim_table("pstate_changes"):
        return states
    changes = run.batsim_table("pstate_changes")
    changes["time"] -= origin_s
    changes = changes[changes["time"] <= span_s[1]]
    if not (changes["new_pstate"] == TOWARDS_SLEEP).any():
        return states
    ranges, row = parse_ranges(changes["machine_id"])
    sampled = ((np.arange(len(states)) + 0.5) * hosts / len(states)).astype(np.int64)
    first, end = np.searchsorted(sampled, ranges).T
    first, end, row = first[first < end], end[first < end], row[first < end]
    time_s, pstate = changes["time"].to_numpy()[row], changes["new_pstate"].to_numpy()[row]
    instants_s = np.linspace(*span_s, _PIXELS[1])
    for line in range(len(states)):
        own = (first <= line) & (line < end)
        going_off = pstate[own] == TOWARDS_SLEEP
        # Which pstate is sleep depends on the platform, but it is always the one that follows going off.
        cases = [going_off, pstate[own] == TOWARDS_COMPUTE, np.append(False, going_off[:-1])]
        power = np.select(cases, [Power.SWITCHING_OFF, Power.SWITCHING_ON, Power.ASLEEP], Power.ON)
        states[line] = np.append(Power.ON, power)[np.searchsorted(time_s[own], instants_s, side="right")]
    states[:, instants_s > run.metrics["makespan_s"]] = Power.ON  # Blank, where another run goes on longer.
    return states


def _corners(left: ArrayLike, right: ArrayLike, bottom: ArrayLike, top: ArrayLike) -> NDArray[np.float64]:
    sides = np.array([left, bottom, right, bottom, right, top, left, top], float)
    return sides.T.reshape(-1, 4, 2)
