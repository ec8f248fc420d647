"""Real data sets. CREDITS.md, beside the files, gives their origins and licences."""

from pathlib import Path

from bayeshd.data import Counts, Samples
from bayeshd.io import read_counts, read_samples

__all__ = ["ecam", "frets", "golub", "leukemia", "marks", "mite", "path", "twins"]


def path(name: str) -> Path:
    """The CSV file of a bundled data set, for use with the command line."""
    files = {file.stem: file for file in Path(__file__).parent.glob("*.csv")}
    if name not in files:
        raise ValueError(f"There is no data set {name!r}. Choose from {', '.join(sorted(files))}.")
    return files[name]


def golub() -> Samples:
    """Expression of 3,051 genes in 38 leukaemia samples of two types (Golub et al. 1999).

    Examples
    --------
    >>> golub()
    Samples: n = 38 (ALL: 27, AML: 11), p = 3,051
    """
    return read_samples(path("golub"), group="class")


def leukemia() -> Samples:
    """Log expression in 76 cases of B-cell acute lymphoblastic leukaemia (Chiaretti et al. 2004).

    The groups are the molecular `subtype`, which is confounded with `age`; the metadata also hold
    `sex`. These are the 1,000 most variable of the study's 12,625 probes.

    Examples
    --------
    >>> leukemia()
    Samples: n = 76 (BCR/ABL: 36, NEG: 40), p = 1,000
    """
    return read_samples(path("leukemia"), "subtype", ["age", "sex"]).unadjusted()


def frets() -> Samples:
    """Head length and breadth of the first and second sons of 25 families (Frets 1921)."""
    return read_samples(path("frets"))


def marks() -> Samples:
    """Marks of 88 students in five mathematical subjects (Mardia, Kent and Bibby 1979)."""
    return read_samples(path("marks"))


def twins() -> Counts:
    """Counts of 130 gut genera in 278 stool samples, by weight class (Turnbaugh et al. 2009).

    The rows are related, since they come from twins and their mothers, but the table does not
    say which belong to one family.
    """
    return read_counts(path("twins"), group="bmi")


def mite() -> Counts:
    """Counts of 35 mite species in 70 moss cores, by topography (Borcard and Legendre 1994).

    The covariates are substrate density (`SubsDens`) and water content (`WatrCont`).
    """
    return read_counts(path("mite"), "Topo", ["SubsDens", "WatrCont"]).unadjusted()


def ecam() -> Counts:
    """Counts of 400 gut sequence variants in 126 stools of 31 infants (Bokulich et al. 2016).

    The groups are the mode of `delivery`. Each `infant` was sampled repeatedly, so analyses need
    ``clusters="infant"``. The metadata also hold `month`, `diet` and `sex`.
    """
    described = ["infant", "month", "diet", "sex"]
    table = read_counts(path("ecam"), "delivery", described)
    return Counts(table, covariates=described[1:]).unadjusted()
