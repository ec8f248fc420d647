import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeshd as bhd
from bayeshd.core.resampling import Options
from bayeshd.design import DesignOptions, Rows, make_design, regressors
from bayeshd.design.formula import formula_columns


def table(n=24, **columns):
    rng = np.random.default_rng(0)
    metadata = {
        "dose": np.resize(["low", "mid", "high"], n),
        "sex": np.resize(["f", "f", "f", "m"], n),
        "age": rng.uniform(20, 70, n),
    }
    return bhd.Samples(rng.normal(size=(n, 2)), metadata=pd.DataFrame(metadata | columns))


def design(data, first_minus_second=False, **options):
    asked = DesignOptions(**options)
    return make_design(Rows.of(data), asked, first_minus_second=first_minus_second)


def estimate(own, y):
    units = own.units
    return np.linalg.lstsq(units.free, units.reduce(y[:, None]))[0][:, 0]


def visits(subjects=8, times=3):
    who = np.repeat(np.arange(subjects), times)
    columns = {"who": who, "arm": np.where(who % 2, "b", "a"), "t": np.tile(range(times), subjects)}
    return table(len(who), **columns)


@pytest.mark.parametrize(
    "formula", ["dose * age", "sex + dose / age", "bs(age, df=4) + sex", "0 + dose + log(age)"]
)
def test_columns_span_what_formulaic_makes(formula):
    import formulaic

    data = table()
    ours = np.hstack([term.columns(data.n) for term in design(data, formula=formula).terms])
    theirs = formulaic.model_matrix(formula, data.metadata).to_numpy()
    ranks = map(np.linalg.matrix_rank, (ours, np.hstack([ours, theirs])))
    assert (*ranks, ours.shape[1]) == (theirs.shape[1],) * 3


def test_effects_are_levels_minus_the_reference():
    data = table()
    y = data.metadata["dose"].map({"low": 1, "mid": 3, "high": 7}) + data.metadata["age"]
    own = design(data, formula="~ age + dose", reference="mid")
    assert own.hypothesis.coefficients == ("low - mid", "high - mid")
    np.testing.assert_allclose(estimate(own, y.to_numpy()), [-2, 4])
    pairs = {pair.hypothesis.name: estimate(pair, y.to_numpy())[0] for pair in own.each_pair()}
    assert pairs == pytest.approx({"low - mid": -2, "high - mid": 4, "high - low": 6})
    for text, value in {"dose[high] - dose[low]": 6, "(dose[high] + dose[mid]) / 2": 4}.items():
        contrast = design(data, formula="~ age + dose", test=text)
        assert estimate(contrast, y.to_numpy())[0] == pytest.approx(value)


def test_two_groups_are_first_minus_second_only_without_a_formula_or_reference():
    data = table().regroup("sex")
    for options, direction in (
        ({}, "f - m"),
        ({"formula": "sex"}, "m - f"),
        ({"formula": "group + age"}, "m - f"),
        ({"reference": "f"}, "m - f"),
    ):
        own = design(data, first_minus_second=True, **options)
        assert own.hypothesis.coefficients == (direction,)
    swapped = design(data.select(groups=["m", "f"]), first_minus_second=True)
    assert swapped.hypothesis.coefficients == ("m - f",)


def test_only_named_covariates_are_adjusted_for():
    frame = table().metadata.assign(y=1.0)
    assert design(table().regroup("sex")).facts["adjusted for"] == "nothing"
    named = bhd.Samples(frame, "sex", ["age", "dose"])
    assert design(named).facts["adjusted for"] == "age (slope) and dose (factor)"
    assert "leaves out the covariates dose" in design(named, formula="age + sex").notes[0]
    assert design(bhd.datasets.mite()).facts["adjusted for"] == "nothing"


def test_a_term_is_tested_given_those_that_do_not_contain_it():
    data = table()
    y = data.values[:, 0]
    own = design(data, formula="sex * age", test="sex")
    assert estimate(own, y) == pytest.approx(estimate(design(data, formula="age + sex"), y))
    assert own.units.df == data.n - 4


def test_the_prior_does_not_depend_on_units_or_the_reference():
    def covariance(data, **options):
        units = design(data, **options).units
        return units.free @ units.prior_root @ (units.free @ units.prior_root).T

    data = table()
    np.testing.assert_allclose(
        covariance(data, formula="dose * age"),
        covariance(table(age=12 * data.metadata["age"] + 9), formula="dose * age", reference="mid"),
        atol=1e-9,
    )
    assert np.abs(design(data, formula="sex").units.prior_root) == pytest.approx(1)


def test_names_and_levels_stay_text():
    odd = "__import__('os') + [x]"
    data = table(**{odd: np.resize(["a] - 1/0", "b`"], 24), "body mass": np.arange(24.0) ** 2})
    own = design(bhd.Samples(data.values, "sex", data.metadata[[odd]], metadata=data.metadata))
    assert own.facts["adjusted for"] == f"{odd} (factor)"
    formula = f"~ log(`body mass` + 1) + `{odd}`"
    assert formula_columns(formula) == ["body mass", odd]
    own = design(data, formula=formula, test=f"{odd}[b`] - {odd}[a] - 1/0]")
    assert estimate(own, np.resize([0.0, 2.0], 24))[0] == pytest.approx(2)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"formula": "agee + sex"}, "no column 'agee'. Did you mean 'age'"),
        ({}, {"formula": "y ~ sex"}, "left side"),
        ({}, {"formula": "sex + (1 | dose)"}, "clusters="),
        ({}, {"formula": "sex", "test": "dose"}, "no term or contrast 'dose'"),
        ({}, {"formula": "sex", "reference": "x"}, "'sex' has 'f', 'm'"),
        ({}, {"formula": "sex", "test": "sex[f]"}, "reference level"),
        ({}, {"formula": "age + I(2 * age)"}, r"'I\(2 \* age\)' is collinear with 'age'"),
        ({}, {"formula": "sex", "strata": "sex"}, "'sex' is collinear with the strata"),
        ({}, {"formula": "dose * sex * bs(age, df=3)"}, "no residual freedom"),
        ({"age": [np.nan, *range(23)]}, {"formula": "age + sex"}, "'age' is missing .* row 1"),
        ({"day": pd.date_range("2020", periods=24)}, {"formula": "day"}, "dates"),
        ({"rare": ["x"] + ["y"] * 23}, {"formula": "rare"}, r"single unit \(row 1\)"),
        (
            {"arm": np.where(np.arange(24) % 6 < 2, "b", "a")},
            {"formula": "arm * dose", "test": "arm[a]:dose[high]"},
            "cannot be estimated",
        ),
    ],
)
def test_bad_designs_are_named(columns, options, message):
    with pytest.raises(ValueError, match=message):
        _ = design(table(**columns), **options).units


@pytest.mark.parametrize(
    ("test", "rows", "within", "kind", "truth"),
    [
        ("arm", 8, False, "permutations", [2 + 3]),
        ("t", 8, True, "sign flips", [1 + 3 / 2]),
        ("arm:t", 8, True, "permutations", [3]),
    ],
)
def test_subjects_are_reduced_to_what_the_term_needs(test, rows, within, kind, truth):
    data = visits()
    who, t = data.metadata["who"].to_numpy(), data.metadata["t"].to_numpy()
    own = design(data, formula="arm * t", test=test, clusters="who")
    assert (own.units.n, own.units.is_within, own.scheme.kind) == (rows, within, kind)
    np.testing.assert_allclose(estimate(own, 2 * (who % 2) + t + 3 * t * (who % 2)), truth)


@given(seed=st.integers(0, 1000))
def test_within_subject_estimates_are_those_with_subject_effects(seed):
    rng = np.random.default_rng(seed)
    data = visits(10, 4)
    data = data.select(rows=~np.isin(range(40), rng.choice(40, 4)))
    y = rng.normal(size=data.n)
    own = design(data, formula="arm * C(t)", test="arm:t", clusters="who")
    fixed = design(data, formula="C(t) + arm:C(t)", test="arm:t", strata="who")
    np.testing.assert_allclose(
        own.units.free @ estimate(own, y), own.units.reduce(fixed.units.free) @ estimate(fixed, y)
    )
    assert own.units.count == 10


def test_pairs_are_found_from_the_rows_and_not_their_order():
    rng = np.random.default_rng(0)
    order = np.r_[0:6, 6 + rng.permutation(6)]
    who, when = np.tile(list("abcdef"), 2)[order], np.repeat(["pre", "post"], 6)
    y = (10.0 * (np.arange(12) % 6) + (when == "pre"))[order]
    for data in (
        bhd.Samples(y, when, metadata={"subject": who}),
        bhd.Samples(y, when, samples=[f"{a}_{b}" for a, b in zip(who, when, strict=True)]),
    ):
        units = design(data, paired=True).units
        np.testing.assert_allclose(np.abs(units.reduce(y[:, None])), 1)
    assert "by position" in design(bhd.Samples(y, when), paired=True).notes[0]
    with pytest.raises(ValueError, match="no partner, starting with subject 'z'"):
        design(bhd.Samples(y, when, metadata={"subject": ["z", *who[1:]]}), paired=True)


@pytest.mark.parametrize(
    ("sizes", "strata", "count", "coarse"),
    [
        ((3, 3), None, 20, True),
        ((4, 4), None, 70, False),
        ((2, 2, 2), None, 90, True),
        ((5, 5), [0, 1, 2, 3, 4] * 2, 16, True),
        ((4, 4), [0, 0, 1, 1] * 2, 36, True),
    ],
)
def test_few_arrangements_are_enumerated(sizes, strata, count, coarse):
    data = bhd.Samples(np.zeros(sum(sizes)), np.repeat(range(len(sizes)), sizes))
    scheme = design(data, strata=strata).scheme
    every = scheme.resample(lambda x: x, Options("resampling", 999, 0, 1, False), 7)
    assert len(np.unique(every.round(9) + 0.0, axis=0)) == len(every) == count
    np.testing.assert_allclose(every[0], scheme.observed, atol=1e-12)
    assert scheme.is_too_coarse == coarse


def test_strata_take_several_columns():
    own = design(table(), formula="age", strata=["dose", "sex"])
    assert own.facts["strata"] == "dose and sex (6)"


def test_regressors_give_coefficients_in_the_original_units_and_refuse_collinearity():
    data = bhd.datasets.mite()
    columns, response = regressors(data), data.totals.astype(float)
    raw = np.column_stack([np.ones(data.n), data.codes, data.covariates])
    fitted = columns.to_original @ np.linalg.lstsq(columns.matrix, response)[0]
    np.testing.assert_allclose(fitted, np.linalg.lstsq(raw, response)[0])
    doubled = data.covariates.assign(twice=2 * data.covariates["WatrCont"])
    with pytest.raises(ValueError, match=r"'twice' is collinear with 'WatrCont'"):
        regressors(bhd.Counts(data.to_frame(), covariates=doubled))


def test_regressors_keep_their_knots_and_levels_for_new_rows():
    data = table().regroup("sex")
    whole = regressors(data, formula="cr(age, df=3, constraints='center') + dose * sex")
    np.testing.assert_allclose(whole.for_rows(data.metadata[5:8]), whole.matrix[5:8])
    fewer = regressors(data, formula="age + dose * group", without="dose")
    assert fewer.names == ("intercept", "age", "group[m]")
    np.testing.assert_allclose(fewer.for_rows(data.metadata[3:4]), fewer.matrix[3:4])
    with pytest.raises(ValueError, match="knows only"):
        whole.for_rows(data.metadata.assign(dose="new"))
