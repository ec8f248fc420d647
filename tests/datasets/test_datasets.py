import numpy as np
import pandas as pd
import pytest

from bayeshd import datasets


@pytest.mark.parametrize(
    ("name", "shape", "covariates"),
    [
        ("golub", "n = 38 (ALL: 27, AML: 11), p = 3,051", []),
        ("frets", "n = 25, p = 4", []),
        ("marks", "n = 88, p = 5", []),
        ("twins", "n = 278 (Lean: 61, Obese: 193, Overweight: 24), p = 130", []),
        ("mite", "n = 70 (Hummock: 26, Blanket: 44), p = 35", ["SubsDens", "WatrCont"]),
    ],
)
def test_each_data_set_is_its_file_and_has_its_credit(name, shape, covariates):
    data, path = getattr(datasets, name)(), datasets.path(name)
    table = pd.read_csv(path)
    assert (str(data.shape), data.notes) == (shape, ())
    np.testing.assert_allclose(data.values, table[list(data.variables)], rtol=1e-14)
    assert data.covariates.to_dict() == table[covariates].to_dict()
    assert path.name in path.with_name("CREDITS.md").read_text(encoding="utf-8")


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match="ecam, frets, golub, leukemia, marks, mite, twins"):
        datasets.path("iris")
