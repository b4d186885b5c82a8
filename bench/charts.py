"""The benchmarks' charts."""
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ced", "axes.spines.top": False, "axes.spines.right": False})
COLOURS = {"ced": "#0b6e4f", "auto": "#0b6e4f", "duck": "#e0a100", "cloud": "#2f6fb5", "heap": "#8a8f98",
           "edge": "#8a8f98"}


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, bbox_inches="tight", facecolor="white", metadata={"Date": None})


def speed(path: Path, results: Mapping[str, Mapping[str, float]]) -> None:
    figure = Figure(figsize=(9, 3.4))
    axes = figure.subplots()
    for i, (kind, label) in enumerate({"ced": "ced_fdw", "duck": "DuckDB", "heap": "indexed heap"}.items()):
        places = [x + (i - 1) * 0.27 for x, times in enumerate(results.values()) if kind in times]
        if places:
            axes.bar(places, [times[kind] for times in results.values() if kind in times], 0.27, label=label,
                     color=COLOURS[kind])
    axes.set(yscale="log", ylabel="ms, one core (log scale)", xticks=range(len(results)), xticklabels=list(results))
    axes.legend(frameon=False, ncol=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    save(figure, path)


def panels(path: Path, experiments: Mapping[str, Mapping[str, Mapping[str, float]]]) -> None:
    """One panel for each experiment, which has a time for each placement in each of its cases."""
    rows = (len(experiments) + 1) // 2
    figure = Figure(figsize=(11, 3 * rows), layout="constrained")
    for number, (title, cases) in enumerate(experiments.items()):
        axes = figure.add_subplot(rows, 2, number + 1)
        kinds = [kind for kind in ("edge", "cloud", "auto") if kind in next(iter(cases.values()))]
        for i, kind in enumerate(kinds):
            axes.bar([x + (i - (len(kinds) - 1) / 2) * 0.27 for x in range(len(cases))],
                     [times[kind] / times["edge"] for times in cases.values()], 0.27, label=kind, color=COLOURS[kind])
        axes.set(title=title, ylabel="time, edge = 1")
        axes.set_xticks(range(len(cases)), list(cases), rotation=30, ha="right", fontsize=8)
        axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    save(figure, path)


def timeline(path: Path, load: tuple[float, float], runs: Mapping[str, Sequence[tuple[float, float, bool]]]) -> None:
    """Each run is a list of (seconds, share done, on the cloud)."""
    figure = Figure(figsize=(9, 3.2))
    axes = figure.subplots()
    axes.axvspan(*load, color="#f6dcd5", label="four CPU hogs on the edge's core")
    for kind, samples in runs.items():
        axes.plot([s[0] for s in samples], [100 * s[1] for s in samples], color=COLOURS[kind],
                  label=f"ced.placement = {kind}")
    away = [sample for sample in runs["auto"] if sample[2]]
    axes.plot([s[0] for s in away], [100 * s[1] for s in away], color=COLOURS["cloud"], linewidth=4,
              label="the scan is on the cloud")
    axes.set(xlabel="seconds", ylabel="chunks done, %", xlim=(0, None), ylim=(0, 101))
    axes.legend(frameon=False, loc="lower right")
    save(figure, path)
