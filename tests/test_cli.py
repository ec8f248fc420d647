import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayeshd as bhd
from bayeshd.cli import main
from bayeshd.io.spreadsheets import table_encoder

QUICK = ["--group", "class", "--seed", "1", "--resamples", "99", "--jobs", "1"]
OPTIONS = {"rng": 1, "n_resamples": 99, "n_jobs": 1, "progressbar": False}
NAMES = ["=1+1", "SEPT2", "001", "-x", "IL-1β"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.random.default_rng(0).poisson(20, (16, 5)), columns=NAMES)
    table["class"] = ["<b>a", "b"] * 8
    table["tube"] = np.arange(16) // 2 * 3
    table["day"] = np.arange(16) // 8
    table["cage"] = np.arange(16) // 4 * 2 + np.arange(16) % 2
    table.to_csv("data.csv", index=False)
    return table


def compare(*arguments):
    return main(
        ["compare", "data.csv", *QUICK, "--exclude", "tube", "--exclude", "day", *arguments]
    )


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["--no-clusters"], {"clusters": False}),
        (["--strata", "day", "--no-clusters"], {"strata": "day", "clusters": False}),
        (
            ["--formula", "~ day + class", "--test", "day", "--clusters", "cage"],
            {"formula": "day + class", "test": "day", "clusters": "cage"},
        ),
        (["--clusters", "cage"], {"clusters": "cage"}),
        (["--paired-by", "tube"], {"paired": "tube"}),
        (["--counts", "--reference", "b"], {"reference": "b"}),
        (["--counts", "--paired-by", "tube"], {"paired": "tube"}),
    ],
)
def test_the_command_gives_the_library_result(table, capsys, arguments, options):
    kind, method = bhd.Samples, bhd.compare_means
    if "--counts" in arguments:
        kind, method = bhd.Counts, bhd.compare_counts
    expected = method(
        kind(table, "class", ["tube", "day", "cage"]).unadjusted(), **options, **OPTIONS
    )
    assert compare(*arguments, "--table", "tests.csv") == 0
    output = capsys.readouterr().out
    assert str(expected.shape) in output
    assert ("not analysed: 'cage'" in output) == ("cage" not in arguments)
    written = pd.read_csv("tests.csv")
    for column in ("statistic", "pvalue", "log_bf10"):
        np.testing.assert_allclose(written[column], expected.to_frame()[column].astype(float))


def test_reader_options_reach_the_reader(table, capsys):
    table = table.assign(**{"class": list("abc") * 5 + ["a"]}).rename(index="S{}".format)
    table[["class"]].to_csv("meta.csv", encoding="utf-16")
    (table[NAMES] / 4).T.to_csv("data.csv", sep=":", decimal=",", encoding="utf-16")
    arguments = "--metadata meta.csv --separator : --decimal , --encoding utf-16 --only a --only c"
    arguments += " --variable SEPT2 --variable 001 --variables-in rows --exclude S0"
    assert main(["compare", "data.csv", *QUICK, *arguments.split()]) == 0
    assert "n = 10 (a: 5, c: 5), p = 2" in capsys.readouterr().out


def test_a_long_table_of_estimates_with_gaps(table, capsys):
    long = (table[NAMES] + 0.25).rename(index="S{}".format).stack().rename_axis(["who", "what"])
    long.rename("y")[1:].to_csv("long.csv")
    table[["class"]].rename(index="S{}".format)[:-1].to_csv("meta.csv", encoding="utf-16")
    arguments = ["compare", "long.csv", *QUICK, "--counts", "--metadata", "meta.csv"]
    for option in (
        "--metadata-encoding utf-16",
        "--long who what y",
        "--described-only",
        "--round-counts",
        "--missing-as-zero",
    ):
        assert main(arguments) == 1
        assert option.split()[0] in capsys.readouterr().err
        arguments += option.split()
    assert main(arguments) == 0
    assert "n = 15" in capsys.readouterr().out


def test_names_stay_text_in_written_tables(tmp_path):
    assert compare("--counts", "--effects", "effects.xlsx") == 0
    cells = [row[0] for row in openpyxl.load_workbook("effects.xlsx").active.rows][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(name, "s") for name in NAMES]
    assert compare("--counts", "--effects", "effects.tsv") == 0
    written = pd.read_csv("effects.tsv", sep="\t", index_col=0)
    assert written.index.tolist() == ["'=1+1", "SEPT2", "001", "'-x", "IL-1β"]
    assert written["estimate"].min() < 0
    assert (tmp_path / "effects.tsv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_formulas_are_defused_in_headers_and_after_separators():
    encoded = table_encoder("t.csv")(pd.DataFrame({"@a": [" =b", "c;=d", "a, -1", None], "e": -1}))
    assert encoded.decode().splitlines() == ["'@a,e", "' =b,-1", "c;'=d,-1", '"a, -1",-1', ",-1"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("absent.csv --group class", 1, "absent.csv: No such file"),
        (". --group class", 1, "folder"),
        ("data.csv --group clas", 1, "Did you mean 'class'?"),
        ("bad.csv --group class", 1, "'<LOD' in line 3, column 'x' is text"),
        ("bad.csv --group class", 1, "list it in --missing if"),
        ("data.csv --group class --only b", 1, "only one group, 'b'"),
        ("data.csv --group class --effects data.csv", 1, "also an input"),
        ("data.csv --group class --effects old.csv", 1, "another output"),
        ("data.csv --group class --effects absent/e.csv", 1, "missing or read-only"),
        ("data.csv --group class --effects e.pdf", 1, ".csv, .tsv or .xlsx"),
        ("data.csv --group class --reference z", 1, "reference must be a level"),
        ("data.csv --formula dose", 1, "'dose'"),
        ("data.csv --group class --seed -1", 2, "--seed"),
        ("data.csv", 2, "--group"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(tmp_path, capsys, arguments, status, message):
    (tmp_path / "bad.csv").write_text("class,x\na,1\nb,<LOD\na,2\n")
    (tmp_path / "old.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["compare", *arguments.split(), "--table", "old.csv"]) == status
    output, error = capsys.readouterr()
    assert (output, error.count("\n")) == ("", 1)
    assert message in error
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failure_in_one_output_leaves_the_others_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("bayeshd.io.spreadsheets.MOST_WORKBOOK_ROWS", 2)
    (tmp_path / "old.csv").write_text("earlier")
    assert compare("--counts", "--table", "old.csv", "--effects", "effects.xlsx") == 1
    assert (tmp_path / "old.csv").read_text() == "earlier"


def test_the_report_escapes_labels(tmp_path):
    assert compare("--html", "report.html") == 0
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;a: 8" in report
    assert "<b>a" not in report


def test_demo(tmp_path, capsys):
    assert main(["demo"]) == 0
    assert "n = 38 (ALL: 27, AML: 11), p = 3,051" in capsys.readouterr().out
    assert "Both schools agree" in (tmp_path / "golub.html").read_text(encoding="utf-8")


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "bayeshd.cli", "compare", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--group" in done.stdout
    assert "typer" in done.stderr
    assert "numpy" not in done.stderr
    assert "pandas" not in done.stderr


def test_counts_are_summed_filtered_and_adjusted_as_in_python(capsys):
    ecam = bhd.datasets.ecam().sum_rows("infant").keep_prevalent(0.5)
    expected = bhd.compare_counts(ecam, formula="~ sex + delivery", relative_to="asv0", **OPTIONS)
    arguments = ["compare", str(bhd.datasets.path("ecam")), *QUICK[2:], "--group", "delivery"]
    arguments += ["--formula", "~ sex + delivery", "--exclude", "month", "--sum-rows", "infant"]
    arguments += ["--prevalence", "0.5", "--relative-to", "asv0", "--effects", "taxa.csv"]
    assert main([*arguments, "--counts"]) == 0
    np.testing.assert_allclose(pd.read_csv("taxa.csv")["estimate"], expected.effects["estimate"])
    assert main(arguments) == 1
    assert "--sum-rows needs --counts" in capsys.readouterr().err


def test_categories_are_summed_by_rank(table, capsys):
    names = dict(zip(NAMES, [f"k__B;p__{x};g__{j}" for j, x in enumerate("xxyyz")], strict=True))
    table.rename(columns=names).to_csv("data.csv", index=False)
    assert compare("--counts", "--sum-categories", "phylum") == 0
    assert "p = 3" in capsys.readouterr().out


def test_unused_subjects_are_refused_in_the_shells_words(table, capsys):
    table[NAMES] += 30 * np.random.default_rng(1).poisson(3, (8, 5))[table["cage"]]
    table.to_csv("data.csv", index=False)
    assert compare() == 1
    assert "--clusters 'cage', or --no-clusters" in capsys.readouterr().err
