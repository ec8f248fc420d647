import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeshd.io import read_counts, read_samples
from tests.data.helpers import write

WIDE = pd.DataFrame(
    np.random.default_rng(0).poisson(30, (4, 3)), list("wxyz"), ["IL6", "TNF", "CRP"]
)
ABOUT = pd.DataFrame({"diet": list("abab"), "age": [5, 9, 5, 7]}, WIDE.index)


def melted(sample="mouse", variable="analyte", value="abundance"):
    table = WIDE.join(ABOUT).rename_axis(sample).reset_index()
    return table.melt([sample, *ABOUT], var_name=variable, value_name=value)


def saved(folder, table):
    return write(folder, table.to_csv(index=False))


@given(
    titles=st.sampled_from(
        [("mouse", "analyte", "signal"), ("Sample", "OTU", "Abundance"), ("id", "name", "value"),
         ("plot", "species", "count"), ("tube", "gene", "x")]
    ),
    rows=st.permutations(range(12)),
    columns=st.permutations(range(5)),
    parquet=st.booleans(),
)  # fmt: skip
def test_a_long_table_reads_as_the_wide_one(tmp_path_factory, titles, rows, columns, parquet):
    table = melted(*titles).iloc[rows, columns]
    content = table.to_parquet(index=False) if parquet else table.to_csv(index=False)
    data = read_counts(write(tmp_path_factory.getbasetemp(), content), "Diet")
    assert data.to_frame().loc[WIDE.index, WIDE.columns].to_numpy().tolist() == WIDE.values.tolist()
    assert data.metadata.loc[WIDE.index, list(ABOUT)].to_dict() == ABOUT.to_dict()
    assert (data.n, data.p) == WIDE.shape


def test_metadata_exclusions_and_annotations(tmp_path):
    table = melted()[["mouse", "analyte", "abundance"]].assign(unit=np.repeat(list("ppm"), 4))
    options = {"metadata": ABOUT[::-1], "exclude": ["x"], "variables": ["CRP", "IL6"]}
    data = read_counts(saved(tmp_path, table), "diet", **options)
    assert data.values.tolist() == WIDE.drop("x")[["CRP", "IL6"]].values.tolist()
    assert data.variable_metadata["unit"].tolist() == ["m", "p"]
    assert data.sizes == (2, 1)


def test_a_sample_may_be_a_subject_at_a_time(tmp_path):
    table = pd.concat([melted().assign(week=week) for week in (0, 4)])
    data = read_counts(saved(tmp_path, table), "diet")
    assert (data.n, data.p, data.samples[4]) == (8, 3, "w 4")
    assert data.metadata["week"].tolist() == [0] * 4 + [4] * 4


def test_an_absent_pair_is_missing_or_on_request_zero(tmp_path):
    path = saved(tmp_path, melted().drop(5))
    assert np.isnan(read_samples(path).values).nonzero() == (1, 1)
    with pytest.raises(ValueError, match=r"'x' for 'TNF', which has no row.*missing_as_zero"):
        read_counts(path)
    assert read_counts(path, missing_as_zero=True).values[1, 1] == 0


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([melted(), melted()[:1]]), "'w' has two values of 'IL6', in line 2 and line 14"),
        (melted().assign(diet=list("abab" * 2 + "abaa")), "'z' has more than one 'diet'"),
        (melted().assign(tpm=np.arange(12) / 7), "may be a long table of 'abundance', 'tpm'"),
        (melted(variable="drug", value="score"), "may be a long table of 'score'"),
        (melted().drop(columns=["mouse", "age"]), "no column names the samples"),
    ],
)
def test_what_the_structure_does_not_settle_is_refused(tmp_path, table, message):
    with pytest.raises(ValueError, match=message):
        read_samples(saved(tmp_path, table), "diet")


def test_the_option_settles_it(tmp_path):
    path = saved(tmp_path, melted(variable="drug", value="score"))
    assert read_samples(path, long=("mouse", "drug", "score")).p == 3
    assert read_samples(path, long=False, exclude=["age"]).n == 12


@pytest.mark.parametrize(("second", "group"), [("visit", "diet"), ("drug", "drug")])
def test_repeated_measures_of_one_outcome_stay_rows(tmp_path, second, group):
    table = melted(variable=second, value="value").drop(columns="age")
    assert read_samples(saved(tmp_path, table), group).values.shape == (12, 1)


def test_amounts_of_protein_are_no_names_of_proteins(tmp_path):
    milk = {"cow": list("uuvvww"), "fat": np.arange(6) / 7, "protein": [3.1, 3.2] * 3}
    assert read_samples(saved(tmp_path, pd.DataFrame(milk))).variables == ("fat", "protein")


def test_the_column_that_fixes_the_group_names_the_samples(tmp_path):
    table = melted("who", "what", "value").drop(columns="age")
    assert read_samples(saved(tmp_path, table), "diet").variables == tuple(WIDE)
