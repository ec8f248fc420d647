import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeshd.data import Samples
from bayeshd.data.matching import respell
from tests.data.helpers import LABELS, NAMES, VALUES, VARIABLES, assert_clean, frame

TABLE = frame()[VARIABLES]
ABOUT = pd.DataFrame({"tube": NAMES, "class": LABELS, "age": [10, 20, 30, 40]})


@given(order=st.permutations(range(4)), form=st.sampled_from(["pandas", "polars", "dict", "lower"]))
def test_a_column_of_names_goes_before_position(order, form):
    about = ABOUT.iloc[order].reset_index(drop=True)
    if form == "polars":
        about = pytest.importorskip("polars").from_pandas(about)
    elif form == "dict":
        about = about.to_dict("list")
    elif form == "lower":
        about = about.assign(tube=about["tube"].str.lower())
    data = Samples(TABLE, "class", metadata=about)
    assert_clean(data)
    assert data.covariates.to_dict("list") == {"age": [10, 20, 30, 40]}


def test_a_column_that_lacks_a_name_is_not_matched_by_position():
    with pytest.raises(ValueError, match=r"1 of 4 samples.*'S2'"):
        Samples(TABLE, "class", metadata=ABOUT.replace("S2", "S7").to_dict("list"))


def test_numbered_samples_are_not_matched_to_row_numbers():
    about = pd.DataFrame({"id": [4, 3, 2, 1, 0], "class": [*LABELS[::-1], "other"]})
    table = TABLE.set_axis([1, 2, 3, 4])
    assert_clean(Samples(table.rename_axis("id"), "class", metadata=about), names=[1, 2, 3, 4])
    with pytest.raises(ValueError, match="both the index of metadata and its column 'id'"):
        Samples(table, "class", metadata=about)


def test_a_column_cut_from_the_table_follows_it_when_the_rows_are_renamed():
    table = frame().reset_index(drop=True).assign(id=[1, 0, 3, 2])
    data = Samples(table.drop(columns="class"), table["class"], ABOUT[["age"]], samples="id")
    assert_clean(data, names=[1, 0, 3, 2])
    assert data.covariates["age"].tolist() == [10, 20, 30, 40]
    names = pd.Series(NAMES)[::-1]
    assert_clean(Samples(table.drop(columns="id"), "class", samples=names))


def test_beside_an_array_indexes_must_agree_and_are_noted():
    about = ABOUT.set_index("tube")
    data = Samples(VALUES, about["class"], about[["age"]])
    assert "matched to group and covariates by position" in repr(data)
    assert Samples(VALUES, ABOUT["class"]).notes == ()
    with pytest.raises(ValueError, match="group and covariates list the samples in different"):
        Samples(VALUES, about["class"], about[["age"]][::-1])
    with pytest.raises(ValueError, match="different orders"):
        data.factorize(about["age"][::-1], "strata")
    with pytest.warns(UserWarning, match="matched to strata by position"):
        Samples(VALUES).factorize(ABOUT["class"][::-1], "strata")


def test_an_index_may_differ_in_case():
    assert_clean(Samples(TABLE, frame()["class"].rename(str.lower)[::-1]))


@given(*[st.lists(st.text("aAb", min_size=1, max_size=2), unique=True)] * 2)
def test_respelling_never_merges_names_or_takes_an_exact_match(names, wanted):
    new = respell(names, wanted)
    assert len(set(new)) == len(names)
    assert [name.lower() for name in new] == [name.lower() for name in names]
    kept = np.isin(names, wanted)
    assert all(a == b for a, b, exact in zip(names, new, kept, strict=True) if exact)
