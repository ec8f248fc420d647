import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bayeshd as bhd

LINEAGES = [
    "k__B; p__F; g__x",
    "k__B; p__F; g__",
    "k__B; p__A; g__x",
    "k__B",
    "k__B; p__F; g__x; s__y",
]


@given(st.integers(0, 10**6), st.booleans())
def test_sums_are_those_of_pandas(seed, is_sparse):
    rng = np.random.default_rng(seed)
    values, rows, columns = (
        rng.poisson(1, (9, 6)),
        rng.choice(list("abc"), 9),
        rng.choice(list("xyz"), 6),
    )
    data = bhd.Counts(sparse.csr_array(values) if is_sparse else values)
    summed = data.sum_rows(rows).sum_categories(columns)
    expected = (
        pd.DataFrame(values).groupby(rows, sort=False).sum().T.groupby(columns, sort=False).sum().T
    )
    assert summed.to_frame().to_dict() == expected.to_dict()
    assert sparse.issparse(summed.values) == is_sparse


def test_a_rank_keeps_namesakes_apart_and_every_read():
    data = bhd.Counts([[1, 2, 4, 8, 16]], variables=LINEAGES)
    assert data.sum_categories("genus").to_frame().iloc[0].to_dict() == {
        "k__B;p__F;g__x": 17,
        "k__B;p__F;unassigned": 2,
        "k__B;p__A;g__x": 4,
        "k__B;unassigned": 8,
    }
    assert data.sum_categories(2).variables == data.sum_categories("Phylum").variables
    for by, message in (("order", "in no lineage"), ("colour", "Cannot sum"), (["a"], "1 labels")):
        with pytest.raises(ValueError, match=message):
            data.sum_categories(by)


def test_a_taxonomy_column_of_a_file_is_used(tmp_path):
    table = pd.DataFrame(np.arange(20).reshape(5, 4), [f"otu{j}" for j in range(5)], list("abcd"))
    table.assign(taxonomy=LINEAGES).rename_axis("#OTU ID").to_csv(tmp_path / "t.tsv", sep="\t")
    summed = bhd.read_counts(tmp_path / "t.tsv").sum_categories("phylum")
    assert summed.to_frame()["k__B;p__F"].tolist() == table.iloc[[0, 1, 4]].sum().tolist()


def test_donors_keep_what_is_constant_within_them():
    ecam = bhd.datasets.ecam()
    infants = ecam.sum_rows("infant")
    assert (infants.n, infants.sizes, infants.group_name) == (31, (17, 14), "delivery")
    assert infants.totals[0] == ecam.totals[ecam.metadata["infant"] == infants.samples[0]].sum()
    assert list(infants.covariates) == ["diet", "sex"]
    assert "'month'" in infants.notes[-1]
    assert ecam.sum_rows(["sex", "delivery"]).n == 4
    with pytest.raises(ValueError, match="several groups"):
        ecam.sum_rows("sex")


def test_prevalence_is_a_share_of_the_rows():
    data = bhd.Counts([[1, 0, 2], [3, 0, 0], [5, 1, 6], [1, 0, 0]], variables=list("abc"))
    assert data.keep_prevalent(0.5).variables == ("a", "c")
    assert "94.7% of the counts" in data.keep_prevalent(0.5).notes[-1]
    assert data.keep_prevalent(0.5, min_count=3).variables == ("a",)
    with pytest.raises(ValueError, match="from 0 to 1"):
        data.keep_prevalent(10)
    with pytest.raises(ValueError, match=r"The largest is 0\.25"):
        data.keep_prevalent(0.5, min_count=4)
