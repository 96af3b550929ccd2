"""Runs nbflow beside its peers, interleaved, and prints medians, spread and ratios as Markdown."""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.peers import peers


class Row(NamedTuple):
    title: str
    workload: str
    figure: str
    ours: str
    goals: dict[str, float | None]  # How many times better than each peer we mean to be.
    our_workload: str = ""


IN_PROCESS = {"luigi-inprocess": None, "dbos": None}
COLD = {"prefect": 2, "dagster": 2, "luigi": None}
ROWS = [
    Row(
        "Chain of 100",
        "chain",
        "run_s",
        "nbflow",
        {"luigi": 2, "dagster": 2, "prefect": 2, "airflow3": 100, **IN_PROCESS},
    ),
    Row(
        "Fan of 500",
        "fan",
        "run_s",
        "nbflow",
        {"luigi": 2, "dagster": 2, "prefect": 2, "airflow3": 60, **IN_PROCESS},
    ),
    Row("Chain, whole command", "chain", "process_s", "nbflow", COLD | {"airflow3": 2}),
    Row("Fan, whole command", "fan", "process_s", "nbflow", COLD | {"airflow3": 2}),
    Row("320 MB frame", "frame", "run_s", "nbflow", {"luigi": 3, "dagster": 3}),
    Row(
        "Small notebook, cold",
        "notebook-small",
        "process_s",
        "nbflow-notebook",
        {"papermill": 1.5, "nbclient": 1},
    ),
    Row(
        "Small notebook, triggered",
        "notebook-small",
        "process_s",
        "nbflow-scheduler",
        {"papermill": 5, "ploomber-engine": 1},
    ),
    Row("20 tasks, cold", "notebook-tasks", "process_s", "nbflow-notebook", {"papermill": 1}),
    Row("500 cells, cold", "notebook-long", "process_s", "nbflow-notebook", {"papermill": 3}),
    Row("Trigger to task start", "latency", "latency_s", "nbflow-scheduler", {"airflow3": 10}),
    Row("Start to ready", "idle", "ready_s", "nbflow-scheduler", {"airflow3": 10}),
    Row("Idle memory, MB", "idle", "pss_mb", "nbflow-scheduler", {"airflow3": 5}),
    Row(
        "Idle memory with a warm kernel, MB",
        "idle",
        "pss_mb",
        "nbflow-scheduler",
        {"airflow3": 2},
        "idle-kernel",
    ),
    Row("Idle CPU, share of a core", "idle", "cpu_share", "nbflow-scheduler", {"airflow3": None}),
]
SLOW = ("airflow3", "dagster")  # Minutes a round.

Samples = dict[tuple[str, str], list[dict[str, float]]]


def measure(rows: list[Row], rounds: int, slow_rounds: int) -> Samples:
    pairs = [(row.ours, row.our_workload or row.workload) for row in rows]
    pairs += [(peer, row.workload) for row in rows for peer in row.goals]
    pairs = sorted(set(pairs), key=lambda pair: pair[::-1])
    peers.setup(sorted({peer for peer, _ in pairs}))
    samples: Samples = defaultdict(list)
    for number in range(rounds):
        for peer, workload in pairs:
            if number < (slow_rounds if peer in SLOW or workload.startswith("idle") else rounds):
                command = [sys.executable, "-m", peers.__name__, "run", peer, workload]
                line = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
                print(line, end="", file=sys.stderr)
                samples[peer, workload].append(json.loads(line))
    return samples


def figures(row: Row, peer: str, samples: Samples) -> list[float]:
    workload = (peer == row.ours and row.our_workload) or row.workload
    return [each[row.figure] for each in samples[peer, workload]]


def ratio_of(row: Row, peer: str, samples: Samples) -> float:
    return median(figures(row, peer, samples)) / max(median(figures(row, row.ours, samples)), 1e-4)


def table(rows: list[Row], samples: Samples) -> str:
    def cell(values: list[float]) -> str:
        spread = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
        return f"{median(values):.3g}{spread}"

    lines = ["| Work | nbflow | Peer | Its figure | Ratio | Goal |", "|---|---|---|---|---|---|"]
    for row in rows:
        start = f"{row.title} | {cell(figures(row, row.ours, samples))}"
        for peer, goal in row.goals.items():
            theirs, ratio = figures(row, peer, samples), ratio_of(row, peer, samples)
            verdict = f"{goal:g}x, {'met' if ratio >= goal else '**missed**'}" if goal else ""
            lines.append(f"| {start} | {peer} | {cell(theirs)} | {ratio:.1f}x | {verdict} |")
            start = " | "
    return "\n".join(lines)


def draw(rows: list[Row], samples: Samples, path: Path) -> None:
    """How many times better nbflow is than each peer that it has a goal against."""
    from matplotlib.figure import Figure

    bars = [
        (f"{row.title}: {peer}", ratio_of(row, peer, samples), goal)
        for row in reversed(rows)
        for peer, goal in reversed(row.goals.items())
        if goal
    ]
    labels, ratios, goals = zip(*bars, strict=True)
    figure = Figure(figsize=(8, 0.26 * len(bars) + 1), layout="constrained")
    axes = figure.subplots()
    colours = ["#1976d2" if ratio >= goal else "#ef8c00" for _, ratio, goal in bars]
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.scatter(goals, labels, marker="|", color="black", s=120, zorder=3)
    for label, ratio, goal in bars:
        axes.text(1.08 * max(ratio, goal), label, f"{ratio:.1f}x", va="center", fontsize=8)
    axes.set(
        xscale="log", xlabel="Times better than the peer. A tick marks the goal; orange misses it."
    )
    axes.margins(x=0.12, y=0.01)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(peers.SIZES)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--slow-rounds", type=int, default=1, help="for Airflow, Dagster and idling"
    )
    parser.add_argument("--without", action="append", default=[], metavar="PEER")
    parser.add_argument("--chart", type=Path, metavar="PNG", help="also draw the ratios")
    args = parser.parse_args()
    rows = [
        row._replace(
            goals={peer: goal for peer, goal in row.goals.items() if peer not in args.without}
        )
        for row in ROWS
        if row.workload in (args.workloads or peers.SIZES)
    ]
    samples = measure(rows, args.rounds, args.slow_rounds)
    print(table(rows, samples))
    if args.chart:
        draw(rows, samples, args.chart)


if __name__ == "__main__":
    main()
