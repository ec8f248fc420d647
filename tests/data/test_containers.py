import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bayeshd.data import Counts, Samples
from tests.data.helpers import LABELS, NAMES, VALUES, VARIABLES, assert_clean, frame

TALLIES = np.array([[3, 0, 1], [0, 0, 0], [2, 0, 10**9], [1, 0, 4]])


@pytest.mark.parametrize(
    "types",
    [{}, {"class": "category"}, {"TP53": "Float64", "class": "string"}, {"MYC": object},
     {"TP53": "float32"}, {"TP53": "double[pyarrow]"}],
)  # fmt: skip
def test_pandas_types(types):
    table = frame().astype(types)
    before = table.copy()
    assert_clean(Samples(table, "Class "))
    pd.testing.assert_frame_equal(table, before)


def test_nullable_and_masked_cells_are_missing():
    table = pd.DataFrame({"a": pd.array([1, None], dtype="Int64"), "b": [None, 2.5]}, dtype=object)
    expected = [[1, np.nan], [np.nan, 2.5]]
    np.testing.assert_array_equal(Samples(table).values, expected)
    np.testing.assert_array_equal(Samples(table.convert_dtypes()).values, expected)
    masked = np.ma.masked_equal([[1, 9], [9, 2.5]], 9)
    np.testing.assert_array_equal(Samples(masked).values, expected)


def test_polars():
    pl = pytest.importorskip("polars")
    table = pl.from_pandas(frame().reset_index(names="sample"))
    table = table.with_columns(pl.col("class").cast(pl.Categorical), pl.col("MYC").cast(pl.Float32))
    assert_clean(Samples(table, "class", samples="sample"))
    assert_clean(Samples(table.lazy().drop("class"), table["class"], samples="sample"))
    assert Counts(pl.DataFrame({"g": [0, 1], "a": [2.0, 3.0]}), "g").groups == (0, 1)


def test_anndata():
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"class": LABELS, "batch": list("xxyy"), "age": [5, 6, 7, 9]}, index=NAMES)
    layers = {"raw": sparse.csc_matrix(TALLIES)}
    table = anndata.AnnData(VALUES, obs, pd.DataFrame(index=VARIABLES), layers=layers)
    assert_clean(Samples(table, "class"))
    counts = Counts(table, "class", ["age"], layer="raw")
    assert sparse.issparse(counts.values)
    np.testing.assert_array_equal(counts.to_dense(), TALLIES)
    assert list(counts.covariates) == ["age"]
    assert counts.factorize("batch", "strata")[1] == ("x", "y")
    with pytest.raises(ValueError, match=r"no layer 'log'.*'raw'"):
        Samples(table, layer="log")


@pytest.mark.parametrize(
    "array",
    [VALUES.astype("f4"), np.asfortranarray(VALUES), np.repeat(VALUES, 2, axis=1)[:, ::2],
     np.broadcast_to(VALUES, VALUES.shape), VALUES.astype(">f8"), VALUES.tolist(),
     sparse.coo_array(VALUES)],
)  # fmt: skip
def test_arrays(array):
    data = Samples(array, np.array(LABELS), variables=VARIABLES, samples=NAMES)
    assert_clean(data)
    assert data.values.dtype == np.float64
    assert data.values.flags.c_contiguous
    assert repr(data.groups) == "('ALL', 'AML')"


@pytest.mark.parametrize("kind", [Samples, Counts])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_values_are_read_only_copies(kind, dtype):
    array = TALLIES.astype(dtype)
    data = kind(array, LABELS)
    array[0, 0] = 99
    assert data.values[0, 0] == 3
    for part in (data, data.select(groups=["ALL"]), data.select(variables=["2", "0"])):
        with pytest.raises(ValueError, match="read-only"):
            part.values[0, 0] = 1


def test_a_vector_is_a_variable_or_a_row_of_counts():
    series = pd.Series([4, 0, 2], index=list("abc"), name="v")
    assert Samples([4, 0, 2]).values.shape == (3, 1)
    assert Counts([4, 0, 2]).values.shape == (1, 3)
    assert Samples(series).variables == ("v",)
    assert Counts(series).variables == Counts(dict(series)).variables == ("a", "b", "c")


def test_sparse_counts_are_canonical_and_the_input_is_untouched():
    matrix = sparse.csr_matrix((np.uint8([200, 0, 100]), [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    data = Counts(matrix)
    assert (data.values.data.tolist(), data.values.indices.tolist()) == ([300], [2])
    assert data.totals.tolist() == [300, 0]
    assert matrix.data.tolist() == [200, 0, 100]
    assert matrix.data.flags.writeable


def test_sparse_counts_are_never_densified():
    matrix = sparse.eye_array(20_000, format="csr")
    tracemalloc.start()
    data = Counts(matrix, np.arange(20_000) % 2)
    data.select(groups=[1])._repr_html_()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7
    table = pd.DataFrame(TALLIES).astype(pd.SparseDtype(int, 0))
    assert sparse.issparse(Counts(table).values)
    with pytest.raises(ValueError, match="past the limit"):
        Samples(sparse.eye_array(40_000))


def test_series_and_tables_are_aligned_by_index():
    table = frame()
    ages = pd.DataFrame({"age": [9, 40, 30, 20, 10]}, index=["other", *NAMES[::-1]])
    data = Samples(table[VARIABLES], table["class"][::-1], ages)
    assert_clean(data)
    assert data.covariates["age"].tolist() == [10, 20, 30, 40]
    assert_clean(Samples(table[VARIABLES], dict(table["class"][::-1])))


def test_a_series_beside_an_array_is_taken_in_order():
    shuffled = frame().reset_index(drop=True).iloc[[1, 0, 3, 2]]
    assert Samples(shuffled[VARIABLES].to_numpy(), shuffled["class"]).groups == ("AML", "ALL")


def test_concatenated_frames_keep_their_repeated_row_numbers():
    table = pd.concat([frame().reset_index(drop=True)] * 2)
    assert Samples(table[VARIABLES], table["class"]).sizes == (4, 4)
    with pytest.raises(ValueError, match="duplicated"):
        Samples(table[VARIABLES], table["class"][::-1])


def test_covariates_from_metadata_leave_out_the_group_constants_and_barcodes():
    metadata = pd.DataFrame(
        {"class": LABELS, "batch": list("xxyy"), "site": "A", "barcode": list("ACGT")}, index=NAMES
    )[::-1]
    data = Samples(frame()[VARIABLES], "class", metadata=metadata)
    assert_clean(data)
    assert list(data.covariates) == ["batch"]
    assert data.factorize("barcode", "clusters")[1] == tuple("ACGT")
    assert list(data.regroup("batch").covariates) == ["class"]
    assert Samples(frame()[VARIABLES], "class", [], metadata=metadata).covariates.empty


def test_select_and_regroup_keep_names_aligned():
    data = Samples(frame(), "class", ["MYC"])
    part = data.select(groups=["AML"], variables=["IL-1β", "TP53"])
    assert part.to_frame().equals(frame().loc[["S2", "S4"], ["IL-1β", "TP53"]])
    assert part.covariates["MYC"].tolist() == [7, 9.75]
    assert (part.groups, data.regroup(None).groups, data.groups) == (("AML",), (), ("ALL", "AML"))
    assert Samples(data).covariates.equals(data.covariates)
    assert_clean(pickle.loads(pickle.dumps(Samples(Samples(frame(), "class")))))


def test_unnamed_variables_are_not_named_until_asked():
    data = Samples(np.zeros((2, 100)))
    data._repr_html_()
    assert not data.has_names
    assert "variables" not in vars(data)
    assert data.variables[-1] == "99"


def test_reprs_show_the_sizes_and_escape_text():
    tag = "<script>"
    table = pd.DataFrame({tag: [1.0, 2.0], f"{tag}c": [1, 2]}, index=[tag, "b"])
    data = Samples(table, [tag, "b"], [f"{tag}c"])
    data.notes = (tag,)
    assert repr(data).startswith("Samples: n = 2 (<script>: 1, b: 1), p = 1")
    assert tag not in data._repr_html_()
    assert data._repr_html_().count("&lt;script&gt;") == 5


def test_numbered_samples_are_not_analysed_unasked():
    table = frame().assign(patient_id=[11, 12, 15, 19], ID1=[1, 2, 3, 4])
    with pytest.raises(ValueError, match="'patient_id' seems to number or describe"):
        Samples(table, "class")
    assert Samples(table, "class", samples="patient_id").variables == (*VARIABLES, "ID1")
    assert Samples(table, "class", variables=["patient_id"]).p == 1
    assert Counts(pd.DataFrame({"patient": [0, 3, 0, 1], "the": [5, 6, 7, 8]})).p == 2
    words = [*"abcdefg", "case", *"hijklmn"]
    assert Counts(pd.DataFrame(np.arange(60).reshape(4, 15), columns=words)).p == 15
    with pytest.raises(ValueError, match="'X' seems to number or describe"):
        Samples(pd.DataFrame({"X": range(1, 11), "a": 0.5}))


def with_cell(value):
    table = frame().astype({"MYC": object})
    table.loc["S3", "MYC"] = value
    return table


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Samples(frame()), "'ALL' in column 'class', row 1.*is text.*group="),
        (lambda: Samples(with_cell("<LOD"), "class"), "'<LOD' in column 'MYC', row 3, sample 'S3'"),
        (lambda: Samples(with_cell("2.5"), "class"), "stored as text"),
        (lambda: Samples(with_cell(-np.inf), "class"), "infinite value in column 'MYC', row 3"),
        (lambda: Samples(frame().assign(day=pd.Timestamp(0)), "class"), "column 'day'"),
        (lambda: Samples(VALUES * 1j), "complex"),
        (lambda: Samples(frame(), "clas"), "Did you mean 'class'"),
        (lambda: Samples(VALUES, "class"), "columns have no names"),
        (lambda: Samples(VALUES, LABELS[:3]), "3 entries, but the data have 4 rows"),
        (lambda: Samples(VALUES, ["a", None, "b", "b"]), "group label is missing in row 2"),
        (lambda: Samples(VALUES, ["a", "a", " ", "b"]), "group label is missing in row 3"),
        (lambda: Samples(VALUES, ["wt", "ko", "WT", "ko"]), r"'wt' \(row 1\) and 'WT' \(row 3\)"),
        (lambda: Samples(VALUES, ["wt", "ko", "wt ", "ko"]), "case or spacing"),
        (lambda: Samples(VALUES, set("abcd")), "one label per row"),
        (lambda: Samples(VALUES, variables=list("aba")), "'a' is duplicated, in columns 1 and 3"),
        (lambda: Samples(VALUES, samples=list("abcb")), "'b' is duplicated, in rows 2 and 4"),
        (lambda: Samples(VALUES, variables=["a"]), "1 names, but the table has 3 columns"),
        (lambda: Samples(frame(), "class", pd.DataFrame({"a": range(4)})), "align covariates"),
        (lambda: Samples(frame()[VARIABLES], frame()["class"][1:]), r"1 of 4 samples.*\('S1'\)"),
        (lambda: Samples(frame(), "class", metadata=frame()[["class"]] * 2), "different contents"),
        (lambda: Samples([[1, 2], [3]]), "ragged"),
        (lambda: Samples(np.zeros((0, 3))), "empty"),
        (lambda: Samples(np.zeros((2, 2, 2))), "3 dimensions"),
        (lambda: Samples("table.csv"), "read_samples"),
        (lambda: Samples(frame(), "class").select(groups=["CLL"]), "no group 'CLL'"),
        (lambda: Samples(frame(), "class").factorize("batch", "strata"), "no covariate.*'batch'"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("form", [np.array, sparse.csc_array, pd.DataFrame])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1, 0, 2], [0, 0, -3], [-1, 0, 0]], r"column 'c', row 2 is negative \(-3\)"),
        ([[0, 0, 0], [1, 2.5, -1]], r"column 'b', row 2 is fractional \(2.5\).*TF-IDF"),
        ([[1, np.nan, 2]], "column 'b', row 1 is missing"),
        ([[1, 2, np.inf]], "column 'c', row 1 is infinite"),
        ([[1e19, 2, 3]], "past the limit"),
        ([[0.2, 0.3, 0.5], [0, 0, 0]], "Each row sums to 1, so these are proportions"),
        ([[20.5, 29.5, 50]], "percentages"),
        ([[0.6, 0.8, 0], [0, 0, 1]], "unit length, as TF-IDF"),
    ],
)
def test_the_first_bad_count_is_named(form, cells, message):
    table = pd.DataFrame(cells, columns=list("abc")) if form is pd.DataFrame else form(cells)
    with pytest.raises(ValueError, match=message):
        Counts(table, variables=list("abc"))
