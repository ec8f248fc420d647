import numpy as np
import pandas as pd
import pytest

from bayeshd.data import Counts, Samples
from bayeshd.io import read_counts, read_samples
from tests.data.helpers import write

TRAITS = {"Age (years)": [61, 7, 58, 4, 33, 0], "sex": [0, 1, 1, 0, 0, 1], "BMI": [22] * 5 + [31]}


def assay(width, *, counts=False):
    rng = np.random.default_rng(0)
    values = rng.poisson(2, (6, width)) if counts else rng.normal(size=(6, width)).round(3)
    return pd.DataFrame(values).add_prefix("g").rename(index="S{}".format)


def described(table):
    return pd.DataFrame({"class": list("ababab"), **TRAITS}, index=table.index).join(table)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("read", [read_samples, read_counts])
def test_traits_beside_an_assay_are_kept_as_metadata(tmp_path, read, transposed):
    genes = assay(120, counts=read is read_counts)
    table = described(genes)
    data = read(write(tmp_path, (table.T if transposed else table).to_csv()), "class")
    assert list(data.variables) == list(genes)
    np.testing.assert_array_equal(data.values, genes)
    assert "not analysed: 'Age (years)', 'sex', 'BMI'." in " ".join(data.notes)
    assert data.regroup("sex").sizes == (3, 3)


def test_traits_are_analysed_in_a_narrow_table_or_when_chosen(tmp_path):
    assert read_samples(write(tmp_path, described(assay(5)).to_csv()), "class").p == 8
    path = write(tmp_path, described(assay(120)).to_csv())
    assert read_samples(path, "class", variables=["BMI", "g0"]).variables == ("BMI", "g0")


def test_a_frame_with_traits_beside_an_assay_is_refused_until_they_are_named():
    with pytest.raises(ValueError, match=r"'Age \(years\)' seems to number or describe"):
        Samples(described(assay(120)), "class")
    assert Samples(described(assay(120)), "class", list(TRAITS)).p == 120


def test_age_is_a_word_where_most_documents_lack_it():
    assert Counts(assay(120, counts=True).assign(age=[0, 3, 0, 0, 1, 0])).p == 121
