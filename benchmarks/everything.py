"""Time every public entry point: `python -m benchmarks.everything [--scale S] [TEXT ...]`.

Each runs in a process of its own: once cold, imports included, then warm, and then on an input
with ten times the cells. `--scale 10` starts from that larger input. TEXT selects by name.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

from benchmarks.timing import best_time, peak_megabytes

TIME_LIMIT_SECONDS = 300


def measure(name: str, scale: float) -> list[float]:
    start = time.perf_counter()
    from benchmarks.entry_points import CALLS, SAMPLED, Inputs

    warnings.simplefilter("ignore")
    call = (CALLS | SAMPLED)[name]
    with tempfile.TemporaryDirectory() as folder:
        small, large = Inputs(scale, Path(folder)), Inputs(10 * scale, Path(folder))
        call(small)
        figures = [time.perf_counter() - start]
        for inputs in (small, large):
            seconds = best_time(lambda inputs=inputs: call(inputs), 1, warm_up=False)
            if seconds < 2:
                seconds = best_time(lambda inputs=inputs: call(inputs), 2, warm_up=False)
            figures += [seconds, peak_megabytes(children=True)]
    return figures


def row(name: str, scale: float) -> str:
    command = [sys.executable, "-m", __spec__.name, "--scale", str(scale), "--only", name]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIME_LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        return f"| `{name}` | over {TIME_LIMIT_SECONDS} s |"
    if done.returncode:
        return f"| `{name}` | failed: {done.stderr.splitlines()[-1]} |"
    cold, warm, memory, large, large_memory = json.loads(done.stdout.splitlines()[-1])
    times = " | ".join(f"{float(f'{seconds:.2g}'):g}" for seconds in (cold, warm, large))
    return f"| `{name}` | {times} | {memory:.0f} | {large_memory:.0f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="*", default=[""])
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--only", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.only:
        print(json.dumps(measure(arguments.only, arguments.scale)))
        sys.exit()
    from benchmarks.entry_points import CALLS, SAMPLED

    print("| entry point | cold, s | warm, s | at 10 times, s | peak MB | at 10 times, MB |")
    print("|---|---|---|---|---|---|")
    for name in CALLS | SAMPLED:
        if any(text in name for text in arguments.text):
            print(row(name, arguments.scale), flush=True)
