"""Run R's packages on our arrays. Debian has them: r-bioc-limma, r-cran-statmod, r-cran-vegan and
r-cran-bayesfactor."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

BEST_TIME = """
best_time <- function(call, repeats = 3)
  min(replicate(repeats, sum(system.time(call())[c("user.self", "sys.self")])))
"""


def run_r(code: str, **arrays) -> np.ndarray:
    """The numbers that `code` leaves in `out`, on one thread. The arrays keep their indexing."""
    with tempfile.TemporaryDirectory() as name:
        folder, lines = Path(name), ["set.seed(1)", BEST_TIME]
        for key, value in arrays.items():
            array = np.asarray(value, dtype=float)
            array.T.tofile(folder / key)
            values = f'readBin("{key}", "double", {array.size})'
            shape = ", ".join(map(str, array.shape))
            lines.append(
                f"{key} <- " + (f"array({values}, c({shape}))" if array.ndim > 1 else values)
            )
        lines += [f"suppressMessages({{{code}}})", 'writeBin(as.double(out), "out")']
        (folder / "script.R").write_text("\n".join(lines))
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        subprocess.run(["Rscript", "script.R"], cwd=folder, env=environment, check=True)
        return np.fromfile(folder / "out")
