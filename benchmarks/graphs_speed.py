"""Speed and memory of the colored-graph fits, the search and the default test.

Run as `python -m benchmarks.graphs_speed [--peers]`. `--peers` needs R with the package gRc, whose
scoring method is timed on the same data. Fits are CPU times, and include setting up the model.
"""

import argparse
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np

import bayeshd as bhd
from bayeshd.graphs import ColoredGraph
from benchmarks.timing import best_time, cold_run, cpu_time, show

BUTTERFLY = [
    ("mechanics", "vectors"),
    ("mechanics", "algebra"),
    ("vectors", "algebra"),
    ("algebra", "statistics"),
    ("algebra", "analysis"),
    ("analysis", "statistics"),
]
MIRROR = {"mechanics": "statistics", "statistics": "mechanics"}
MIRROR |= {"vectors": "analysis", "analysis": "vectors"}
R_TIMER = """
suppressMessages(library(gRc)); x <- read.table("x"); kind <- commandArgs(TRUE)
run <- function() rcox(vcc = vcc, ecc = ecc, data = x, type = kind, method = "scoring")
seconds <- function(times) sum(system.time(for (i in 1:times) run())[1:2]) / times
invisible(seconds(2)); times <- ceiling(0.05 / max(seconds(2), 0.001))
cat(min(replicate(4, seconds(times))))
"""


def lattice(rows: int, columns: int) -> nx.Graph:
    return nx.convert_node_labels_to_integers(nx.grid_2d_graph(rows, columns))


def simulate(network: nx.Graph, n: int, rng: int | np.random.Generator = 0) -> np.ndarray:
    """Normal rows with one partial correlation on all edges, at 0.8 of the largest possible."""
    adjacency = nx.to_numpy_array(network)
    precision = np.eye(len(network)) - 0.8 * adjacency / adjacency.sum(axis=0).max()
    noise = np.random.default_rng(rng).normal(size=(n, len(network)))
    return noise @ np.linalg.inv(np.linalg.cholesky(precision))


def dealt(items: list, count: int) -> list[list]:
    return [items[k::count] for k in range(count)]


def time_in_grc(data: np.ndarray, classes: tuple, kind: str) -> float:
    def r_list(groups: list) -> str:
        if isinstance(groups, list | tuple):
            maker = "c" if isinstance(groups, tuple) else "list"
            return f"{maker}({','.join(map(r_list, groups))})"
        return f'"V{groups + 1}"'

    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "x"), data)
        lists = f"vcc <- {r_list(classes[0])}\necc <- {r_list(classes[1])}\n"
        Path(folder, "timer.R").write_text(lists + R_TIMER)
        return float(subprocess.check_output(["Rscript", "timer.R", kind], cwd=folder, text=True))


def time_fits(name: str, data: np.ndarray, classes: tuple, kinds: tuple, peers: bool) -> None:
    for kind in kinds:
        seconds = cpu_time(lambda k=kind: bhd.graphs.fit(data, ColoredGraph(*classes), kind=k), 30)
        show(f"{name}, {kind}", 1e3 * seconds, "ms")
        if peers:
            theirs = time_in_grc(data, classes, kind)
            show(f"  against gRc ({1e3 * theirs:.3g} ms)", theirs / seconds, "x", least=5)


def time_search(p: int) -> None:
    noise = np.random.default_rng(0).normal(size=(10 * p, p + 1))
    start, chain = time.process_time(), ColoredGraph.from_group(nx.path_graph(p), [])
    steps = bhd.graphs.search(noise[:, 1:] + 0.5 * noise[:, :-1], chain, progressbar=False).steps
    show(f"search, p = {p}, {len(steps) - 1} steps", time.process_time() - start, "s", most=5)


def large_lattice() -> None:
    network = lattice(32, 32)
    graph = ColoredGraph(dealt(list(network), 100), dealt(list(network.edges), 400))
    assert bhd.graphs.fit(simulate(network, 100), graph).converged


def default_test() -> None:
    graph = ColoredGraph.from_group(BUTTERFLY, [MIRROR])
    bhd.graphs.mean_test(bhd.datasets.marks(), graph, means=graph.vertex_classes)


def main(peers: bool) -> None:
    fits, both = partial(time_fits, peers=peers), ("rcon", "rcor")
    edges = [[(0, 1), (0, 2)], [(1, 2), (2, 4)], [(2, 3)], [(3, 4)]]
    fits("marks, 7 colors", bhd.datasets.marks().values, ([[0, 4], [1, 3], [2]], edges), both)
    for name, network, colors in (
        ("cycle", nx.cycle_graph(50), 2),
        ("lattice", lattice(5, 10), 2),
        ("cycle", nx.cycle_graph(200), 5),
        ("lattice", lattice(10, 20), 2),
    ):
        data, edges = simulate(network, 300), dealt(list(network.edges), colors)
        label = f"{name}, p = {len(network)}"
        fits(label, data, ([list(network)], edges), both)
        fits(f"{label}, irregular", data, (dealt(list(network), 3), edges), ("rcor",))
    for p in (40, 80):
        time_search(p)
    show("default test on marks", best_time(default_test), "s", most=1)
    module = "import benchmarks.graphs_speed as b"
    show("the same in a new process, with imports", cold_run(f"{module}; b.default_test()")[0], "s")
    seconds, megabytes = cold_run(f"{module}; b.large_lattice()")
    show("lattice, p = 1,024, 500 colors, n = 100: memory", megabytes, "MB", most=1000)
    show("the same: time in a new process", seconds, "s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true")
    main(parser.parse_args().peers)
