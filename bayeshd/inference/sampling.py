"""Draw from a posterior with the best engine for the model."""

import time
import warnings
from typing import Any, Literal

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pymc.backends.arviz import coords_and_dims_for_inferencedata, find_constants, find_observations
from threadpoolctl import threadpool_limits

from bayeshd.core.options import check_choice, check_count
from bayeshd.core.parallel import worker_count
from bayeshd.core.random import Seed, as_seed
from bayeshd.inference.diagnostics import check_convergence
from bayeshd.models._plan import Draws, Plan, Request, plan_for
from bayeshd.results import ConvergenceWarning

NUTS_TUNING_STEPS = 1000


def sample(
    model: pm.Model,
    *,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    engine: Literal["auto", "nuts"] = "auto",
    rng: Seed = None,
    n_jobs: int = -1,
    progressbar: bool = True,
    **nuts_options: Any,
) -> xr.DataTree:
    """Sample a PyMC model's posterior and check the draws.

    A model from `bayeshd.models` gets exact draws or a Gibbs sampler where it has one. Any other
    model, and one that has been changed since it was built, goes to NUTS. Ctrl-C stops any of them
    and returns nothing; `pymc.sample` keeps unfinished chains.

    Parameters
    ----------
    model : pymc.Model
    draws, tune, chains : int
        Kept draws per chain (1,000, unless the model's card says otherwise), warm-up steps (by
        default the engine's choice), and chains.
    engine : {"auto", "nuts"}
    rng : int or numpy.random.Generator, optional
        The same seed gives the same draws for any `n_jobs`.
    n_jobs : int
        Chains that run at once; -1 uses every core.
    progressbar : bool
    **nuts_options
        Passed to `pymc.sample`, such as ``target_accept=0.95``. Giving any selects NUTS.

    Returns
    -------
    xarray.DataTree
        For ArviZ. Its `attrs` hold the engine, the seed, `max_rhat`, `min_ess`, `divergences`,
        `converged` (1 or 0) and any `problems` and `notes`.

    Warns
    -----
    ConvergenceWarning
        If R-hat exceeds 1.01, an effective sample size is below 400, or a transition diverged.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> model = bhd.models.projected_means(bhd.datasets.golub(), rng=0)
    >>> posterior = bhd.sample(model, rng=0)
    >>> posterior.attrs["engine"], posterior.attrs["converged"]
    ('exact', 1)
    """
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"sample takes a PyMC model, not {type(model).__name__}. Build one with bayeshd.models."
        )
    check_choice("engine", engine, ("auto", "nuts"))
    check_count("chains", chains)
    if tune is not None:
        check_count("tune", tune, least=0)
    plan, seed = plan_for(model), as_seed(rng)
    draws = plan.draws if draws is None else draws
    check_count("draws", draws, least=4)
    cores, generator = worker_count(n_jobs), np.random.default_rng(seed)
    request = Request(draws, tune, chains, generator, min(chains, cores), progressbar)
    problems: tuple[str, ...] = ()
    if plan.draw is None or engine == "nuts" or nuts_options:
        tree = _run_nuts(model, plan, request, nuts_options)
        tree.attrs["engine"] = "NUTS"
    else:
        start = time.perf_counter()
        drawn = plan.draw(request)
        tree = _to_tree(model, drawn, time.perf_counter() - start)
        tree.attrs.update(engine=plan.engine, notes=" ".join(drawn.notes))
        problems = drawn.problems
    if plan.finish is not None:
        problems += plan.finish(tree)
    monitored = plan.monitored or [variable.name for variable in model.free_RVs]
    figures, failures = check_convergence(tree, monitored, cores)
    problems += failures
    tree.attrs.update(figures, seed=seed, converged=int(not problems), problems=" ".join(problems))
    if problems:
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=2)
    return tree


def _run_nuts(
    model: pm.Model, plan: Plan, request: Request, overrides: dict[str, Any]
) -> xr.DataTree:
    options = {
        "tune": NUTS_TUNING_STEPS,
        **plan.nuts_options,
        **({} if request.tune is None else {"tune": request.tune}),
        **overrides,
    }
    if "target_accept" in options:
        options["nuts"] = {**options.get("nuts", {}), "target_accept": options.pop("target_accept")}
    with (
        # Threaded BLAS would compete with the chains, and its rounding would depend on n_jobs.
        threadpool_limits(1),
        # With fastmath, rounding depends on which kernels were cached, so a seed would not repeat.
        pytensor.config.change_flags(numba__fastmath=False),
        warnings.catch_warnings(),
    ):
        # This concerns C code, which computes at most the starting point.
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        tree = pm.sample(
            request.draws,
            chains=request.chains,
            cores=request.n_jobs,
            random_seed=request.rng,
            progressbar=request.progressbar,
            quiet=not request.progressbar,
            compute_convergence_checks=False,
            model=model,
            **options,
        )
    if _is_cut_short(tree, request):
        raise KeyboardInterrupt
    return tree


def _is_cut_short(tree: xr.DataTree, request: Request) -> bool:
    """PyMC and nutpie swallow Ctrl-C, and return fewer draws or chains padded with NaN."""
    sizes, stats = tree["posterior"].sizes, tree["sample_stats"]
    if (sizes.get("chain"), sizes.get("draw")) != (request.chains, request.draws):
        return True
    return "step_size" in stats and bool(stats["step_size"].isnull().any())


def _to_tree(model: pm.Model, drawn: Draws, seconds: float) -> xr.DataTree:
    coords, dims = coords_and_dims_for_inferencedata(model)
    groups = {
        "posterior": dict(drawn.posterior),
        "sample_stats": dict(drawn.sample_stats),
        "observed_data": find_observations(model),
        "constant_data": find_constants(model),
    }
    present = {name: arrays for name, arrays in groups.items() if arrays}
    tree = az.from_dict(present, coords=coords, dims=dims)
    if missing := [v.name for v in model.deterministics if v.name not in drawn.posterior]:
        tree["posterior"] = pm.compute_deterministics(
            tree["posterior"].to_dataset().copy(),
            var_names=missing,
            model=model,
            extend_dataset=True,
            progressbar=False,
            # One vectorised pass takes less time in NumPy than compiling it would.
            compile_kwargs={"mode": "FAST_COMPILE"},
        )
    tree["posterior"].attrs["sampling_time"] = seconds
    return tree
