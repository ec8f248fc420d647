import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeshd.display import plots
from bayeshd.display.numbers import format_from_log, format_list, format_number, format_pvalue
from bayeshd.display.page import Page, Section


@given(st.floats(-1e30, 1e30).filter(lambda value: abs(value) > 1e-30))
def test_numbers_keep_three_digits(value):
    assert float(format_number(value).replace(",", "")) == pytest.approx(value, rel=0.006, abs=0)


@given(st.floats(-700, 700))
def test_ratios_from_logs_keep_two_digits(log):
    assert float(format_from_log(log).replace(",", "")) == pytest.approx(
        math.exp(log), rel=0.05, abs=0
    )


def test_extremes():
    assert format_from_log(5000 * math.log(10) - 1e-6) == "1.0e5000"
    assert format_pvalue(0.0) == "< 1e-300"
    assert format_pvalue(0.0503) == "0.0503"
    assert format_list("abcdefg", 2) == "a, b and 5 more"


def test_every_part_of_a_page_is_escaped():
    text = "<u>x</u>"
    table = pd.DataFrame({text: [text]}, index=pd.Index([text], name="name"))
    page = Page(text, text, {text: text}, [Section(text, text, {text: text}, table, [text])])
    assert page.html().count("&lt;u&gt;x") == 12
    assert "<u>" not in page.html(report=True)


def test_dollar_signs_in_names_are_not_mathematics():
    figure = plots.figure(lambda axes: plots.forest(axes, [r"$\nonsense$"], [0], [-1], [1]))
    assert figure._repr_png_().startswith(b"\x89PNG")
