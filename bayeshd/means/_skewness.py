"""How much skewness a study's t statistics must allow for."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from bayeshd.core.gram import Array
from bayeshd.core.permutations import indicators
from bayeshd.means._columns import LEAST_VARIANCE, Moments, group_sums, moments
from bayeshd.means._study import Block, Study, centre_within

LEAST_ROWS_FOR_SKEW = 6
N_HALVINGS = 8
ALARM_Z = 2.0
LEAN_LEVEL = 0.03
# Groups too small to show their skewness are taken to have an exponential variable's.
ASSUMED_SKEWNESS = 2.0
MOST_SKEWNESS = 4.0
# Skews that agree on average still differ in single variables.
MOST_AGREEMENT = 0.95


def skewnesses(block: Block, members: Array, groups: Moments) -> Array:
    """Groups by labellings by columns."""
    counts, variances = np.maximum(groups.counts, 1), groups.variances
    third = group_sums(members, block.values**2 * block.values) / counts
    third -= groups.means * (3 * groups.squares / counts + groups.means**2)
    return third / (variances * np.sqrt(variances) + 1e-6)


def skewness_products(study: Study) -> Array:
    """Groups by groups: the product of their skewnesses, averaged over the variables.

    It is zero if the variables look symmetric. The evidence is skewness that two halves of a group
    share, or that most variables do. Heavy tails alone give neither.
    """
    rng, sizes = np.random.default_rng(0), np.array(study.grouped.sizes)
    judged = np.flatnonzero(sizes >= LEAST_ROWS_FOR_SKEW)
    if not len(judged):
        return ASSUMED_SKEWNESS**2 * np.eye(study.n_groups)
    halves = [np.tile(np.arange(size) % 2, (N_HALVINGS, 1)) for size in sizes[judged]]
    halvings = [
        (study.codes == code, indicators(rng.permuted(own, axis=1), 2))
        for code, own in zip(judged, halves, strict=True)
    ]
    p, half = len(study.columns), sizes[judged] / 2
    sums, noise, leans = np.zeros((len(judged),) * 2), 0.0, np.zeros(study.grouped.n)
    for block in study.blocks():
        skews = np.array([_half_skewnesses(block, *halving) for halving in halvings])
        shared, whole = (skews[:, 0] * skews[:, 1]).mean(axis=1), skews.mean(axis=(1, 2))
        sums += np.where(np.eye(len(judged)), shared.sum(axis=1), whole @ whole.T)
        noise += float(np.sum((half @ shared) ** 2))
        leans += _leans(study, block)
    own_leans = [leans[rows] for rows, _ in halvings]
    # A few columns cannot reach the alarm against their own squares; normal theory gives 3² each.
    halves_agree = half @ np.diag(sums) > ALARM_Z * np.sqrt(min(noise, 9 * len(judged) * p))
    if not halves_agree and not any(_is_lopsided(own, len(judged)) for own in own_leans):
        return np.zeros((study.n_groups,) * 2)
    products = sums / p / np.outer(_attenuation(half), _attenuation(half))
    common = np.array([own.mean() for own in own_leans]) / p / _attenuation(2 * half)
    magnitudes = np.sqrt(np.maximum(np.diag(products), common**2 + LEAST_VARIANCE))
    agreement = np.zeros((study.n_groups,) * 2)
    agreement[np.ix_(judged, judged)] = products / np.outer(magnitudes, magnitudes)
    agreement = agreement.clip(-1, MOST_AGREEMENT)
    np.fill_diagonal(agreement, 1)
    typical = np.full(study.n_groups, magnitudes.max())
    typical[judged] = magnitudes
    return agreement * np.outer(*[typical.clip(max=MOST_SKEWNESS)] * 2)


def _half_skewnesses(block: Block, rows: NDArray[np.bool_], members: Array) -> Array:
    observed = None if block.observed is None else block.observed[rows]
    part = block._replace(values=block.values[rows], observed=observed)
    return skewnesses(part, members, moments(part, members))


def _leans(study: Study, block: Block) -> Array:
    """Each row's influence on its group's skewness, summed over the columns."""
    variances = moments(block, indicators(study.codes[None], study.n_groups)).variances[:, 0]
    scores = centre_within(study.codes, block.values, block.observed)
    scores /= np.sqrt(variances)[study.codes]
    return np.einsum("ij,ij->i", scores, scores**2 - 3)


def _is_lopsided(leans: Array, n_checks: int) -> bool:
    critical = stdtrit(len(leans) - 1, 1 - LEAN_LEVEL / (2 * n_checks))
    return bool(abs(leans.mean()) > critical * leans.std(ddof=1) / np.sqrt(len(leans)) + 1e-9)


def _attenuation(n: Array) -> Array:
    """The share of an exponential variable's skewness that n rows show, on average."""
    return (n - 1) * (n - 2) / (n * (n + 5))


def skew_shrinkage(t: Array, skewness: Array | float) -> Array:
    """The factor that corrects |t| for its numerator's skewness, in the less favourable direction.

    It agrees with Hall's (1992) correction to first order. Far out, skewness only rescales t.
    """
    u = np.maximum(2 * skewness * t / 3, 1e-12)
    return np.maximum(np.log1p(u) / u, 0.25)
