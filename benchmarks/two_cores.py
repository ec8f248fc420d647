"""Gain from a second core, and the delay of Ctrl-C: `python -m benchmarks.two_cores`."""

import signal
import subprocess
import sys
import threading
import time
import warnings
from functools import partial

import numpy as np

import bayeshd as bhd
from bayeshd.core.parallel import parallel_map
from benchmarks.entry_points import Inputs
from benchmarks.timing import best_time, cold_run, show

QUIET = {"rng": 0, "progressbar": False}


def long_jobs() -> dict:
    """Calls that take `size`, a multiple of a few seconds' work, and `n_jobs`."""
    golub, twins, inputs = bhd.datasets.golub(), bhd.datasets.twins(), Inputs(30, None)
    sets = {i: np.random.default_rng(i).choice(golub.variables, 200) for i in range(80)}

    def resampled(function, data, count):
        return lambda size, **options: function(data, n_resamples=count * size, **options)

    def sampled(builder, draws, **extra):
        return lambda size, **options: bhd.sample(builder(), draws=draws * size, **extra, **options)

    return {
        "means.omnibus": resampled(bhd.means.omnibus, golub, 100_000),
        "means.raptt": lambda size, **o: bhd.means.raptt(golub, n_projections=30_000 * size, **o),
        "compare_counts": resampled(bhd.compare_counts, twins, 30_000),
        "covariance.cai_liu_xia": resampled(bhd.covariance.cai_liu_xia, golub, 300),
        "screen": lambda size, **options: bhd.screen(
            golub, {(i, j): s for i, s in sets.items() for j in range(5 * size)}, **options
        ),
        "calibrate": lambda size, **o: bhd.calibrate(golub, n_simulations=40 * size, **o),
        "Gibbs, sparse_means": sampled(partial(bhd.models.sparse_means, golub), 300),
        "Gibbs, lda": sampled(partial(bhd.models.lda, inputs.corpus, 3), 200),
        "NUTS, dirichlet_multinomial": sampled(
            partial(bhd.models.dirichlet_multinomial, twins, groups=False), 2000
        ),
    }


def wait_for_workers() -> None:
    """Report once both threads have finished the tasks that they had begun."""
    both_free = threading.Barrier(2)
    parallel_map(lambda _: both_free.wait(), range(2), n_jobs=2)
    print("stopped", flush=True)


def interrupt_delay(name: str) -> float:
    code = (
        "from benchmarks.two_cores import *\n"
        f"job = long_jobs()[{name!r}]\nprint(flush=True)\n"
        "try: job(20, n_jobs=2, **QUIET)\nexcept KeyboardInterrupt: wait_for_workers()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        time.sleep(9 if name.startswith(("NUTS", "Gibbs")) else 3)
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        if not process.stdout.readline():
            raise RuntimeError(f"{name} ended without being interrupted.")
        delay = time.perf_counter() - start
        process.wait()
    return delay


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    show(
        "import bayeshd, with Python's start",
        min(cold_run("import bayeshd")[0] for _ in "abc"),
        "s",
        most=0.3,
    )
    for name, job in long_jobs().items():
        if any(text in name for text in sys.argv[1:] or [""]):
            job(1, n_jobs=2, **QUIET)
            two = best_time(partial(job, 3, n_jobs=2, **QUIET), 2, warm_up=False)
            one = best_time(partial(job, 3, n_jobs=1, **QUIET), 2, warm_up=False)
            show(f"{name}: {one:.1f} s on one core, {two:.1f} s on two", one / two, "x", least=1.7)
            show("  Ctrl-C", interrupt_delay(name), "s", most=2)
