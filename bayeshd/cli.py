"""The `bayeshd` command. The numerical libraries load only once there is work for them."""

import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import bayeshd as bhd

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_KEYWORDS = (
    "categorical|clusters|decimal|encoding|exclude|group|header_line|id_column|include|label|layer|"
    "long|metadata|metadata_encoding|metadata_sheet|missing|numeric|quantity|rank|reference|"
    "depth|formula|separator|sheet|strata|test|variables_in"
)
# The library's messages name its Python arguments, and these are their counterparts here.
_COUNTERPARTS = {
    "id_column=False": "--no-id-column",
    "long=False": "--wide",
    "described_only=True": "--described-only",
    "missing_as_zero=True": "--missing-as-zero",
    "round_counts=True": "--round-counts",
    "round_counts=": "--round-counts",
    " when reading a file, or make it a Categorical": "",
    "data.select(groups=[...])": "--only LABEL --only LABEL",
    "clusters=False": "--no-clusters",
    "n_resamples=": "--resamples",
    "relative_to ": "--relative-to ",
    "the groups' column too, or drop the groups with data.regroup(None)": "the --group column too",
    "paired=": "--paired-by",
    "use Samples for": "drop --counts for",
}


def _option(metavar: str, text: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text, show_default=False, **settings)


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bayeshd {bhd.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Compare high-dimensional groups, Bayesian and frequentist side by side."""


Text = str | None
Texts = list[str] | None
Output = Path | None


@app.command()
def compare(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Text, xlsx, Parquet, h5ad, BIOM, qza or Matrix Market."
        ),
    ],
    group: Annotated[Text, _option("COLUMN", "The column of group labels.")] = None,
    formula: Annotated[Text, _option("TERMS", "Such as '~ age + sex + subtype'.")] = None,
    test: Annotated[Texts, _option("TERM", "A term or a contrast to test. Repeatable.")] = None,
    counts: Annotated[bool, _flag("--counts", "Compare compositions of counts.")] = False,
    only: Annotated[Texts, _option("LABEL", "Keep this group. Repeatable.")] = None,
    strata: Annotated[Texts, _option("COLUMN", "Compare within blocks. Repeatable.")] = None,
    clusters: Annotated[Text, _option("COLUMN", "Rows that share a subject.")] = None,
    no_clusters: Annotated[bool, _flag("--no-clusters", "The rows are independent.")] = False,
    paired_by: Annotated[Text, _option("COLUMN", "Pair the groups' rows by subject.")] = None,
    reference: Annotated[Text, _option("LABEL", "The level that effects start from.")] = None,
    sum_categories: Annotated[Text, _option("RANK", "Sum counts by rank or annotation.")] = None,
    sum_rows: Annotated[Texts, _option("COLUMN", "Sum each donor's counts. Repeatable.")] = None,
    prevalence: Annotated[float | None, _option("SHARE", "Drop categories in fewer rows.")] = None,
    relative_to: Annotated[Texts, _option("NAME", "An unchanged category. Repeatable.")] = None,
    depth: Annotated[int | None, _option("N", "The log scale's common depth.", min=1)] = None,
    html: Annotated[Output, _option("OUT", "Write a self-contained report.")] = None,
    table: Annotated[Output, _option("OUT", "Write the tests: .csv, .tsv or .xlsx.")] = None,
    effects: Annotated[Output, _option("OUT", "Write the table of variables, likewise.")] = None,
    seed: Annotated[int | None, _option("N", "Repeat an earlier result.", min=0)] = None,
    resamples: Annotated[int | None, _option("N", "The most resamples.", min=1)] = None,
    jobs: Annotated[int | None, _option("N", "The number of threads.", min=1)] = None,
    metadata: Annotated[Path | None, _option("FILE", "A table that describes the samples.")] = None,
    described_only: Annotated[
        bool, _flag("--described-only", "Drop samples that --metadata lacks.")
    ] = False,
    variables_in: Annotated[
        Literal["rows", "columns"] | None, _option("rows|columns", "Where the variables are.")
    ] = None,
    id_column: Annotated[Text, _option("COLUMN", "The column that names the rows.")] = None,
    no_id_column: Annotated[bool, _flag("--no-id-column", "No column names the rows.")] = False,
    long: Annotated[
        tuple[str, str, str] | None, _option("SAMPLE VARIABLE VALUE", "A long table's columns.")
    ] = None,
    wide: Annotated[bool, _flag("--wide", "The table is not a long one.")] = False,
    variable: Annotated[Texts, _option("NAME", "Analyse this variable. Repeatable.")] = None,
    exclude: Annotated[Texts, _option("NAME", "Leave out a column or row. Repeatable.")] = None,
    include: Annotated[Texts, _option("NAME", "Is no total or trait. Repeatable.")] = None,
    categorical: Annotated[Texts, _option("COLUMN", "Is a factor. Repeatable.")] = None,
    numeric: Annotated[Texts, _option("COLUMN", "Is a slope. Repeatable.")] = None,
    quantity: Annotated[Text, _option("NAME", "Which of each sample's columns to read.")] = None,
    rank: Annotated[Text, _option("NAME", "The taxonomic rank to read.")] = None,
    label: Annotated[Text, _option("NAME", "The table of mothur's shared file.")] = None,
    layer: Annotated[Text, _option("NAME", "The layer of an h5ad file.")] = None,
    missing: Annotated[Texts, _option("TEXT", "Marks a missing value. Repeatable.")] = None,
    missing_as_zero: Annotated[bool, _flag("--missing-as-zero", "Read blanks as 0.")] = False,
    round_counts: Annotated[bool, _flag("--round-counts", "Round estimated counts.")] = False,
    decimal: Annotated[Literal[".", ","] | None, _option(".|,", "The decimal mark.")] = None,
    separator: Annotated[Text, _option("CHARACTER", "Between cells; 'tab' for a tab.")] = None,
    header_line: Annotated[int | None, _option("N", "The line of column names.", min=1)] = None,
    sheet: Annotated[Text, _option("NAME", "The sheet of a workbook.")] = None,
    metadata_sheet: Annotated[Text, _option("NAME", "The sheet of --metadata.")] = None,
    encoding: Annotated[Text, _option("NAME", "Of text that is not UTF-8, as cp1252.")] = None,
    metadata_encoding: Annotated[Text, _option("NAME", "Of --metadata, if it differs.")] = None,
) -> None:
    """Test whether the variables in a file depend on groups, or on any other term."""
    from bayeshd.design.formula import formula_columns

    if group is None and formula is None:
        raise typer.BadParameter("Give --group or --formula, to say what is to be tested.")
    if clusters is not None and no_clusters:
        raise ValueError("Give --clusters or --no-clusters, not both.")
    terms = [] if formula is None else formula_columns(formula)
    of_counts = {
        "--sum-categories": sum_categories,
        "--sum-rows": sum_rows,
        "--prevalence": prevalence,
        "--relative-to": relative_to,
        "--depth": depth,
    }
    if not counts and (stray := [name for name, value in of_counts.items() if value is not None]):
        raise ValueError(f"{stray[0]} needs --counts.")
    if id_column is not None and no_id_column:
        raise ValueError("Give --id-column or --no-id-column, not both.")
    if long is not None and wide:
        raise ValueError("Give --long or --wide, not both.")
    outputs = _plan_outputs([file, metadata], html=html, table=table, effects=effects)
    data = (bhd.read_counts if counts else bhd.read_samples)(
        file,
        group,
        covariates=[name for name in terms if group is None or name not in (group, "group")],
        metadata=metadata,
        described_only=described_only or None,
        variables_in=variables_in,
        id_column=False if no_id_column else id_column,
        variables=variable,
        long=False if wide else long,
        exclude=exclude,
        include=include,
        categorical=[
            *(categorical or []),
            *(strata or []),
            *(sum_rows or []),
            *filter(None, [clusters, paired_by]),
        ],
        numeric=numeric,
        quantity=quantity,
        rank=rank,
        label=label,
        layer=layer,
        missing=missing,
        missing_as_zero=missing_as_zero,
        round_counts=round_counts,
        decimal=decimal,
        separator="\t" if separator in ("tab", "\\t") else separator,
        header_line=header_line,
        sheet=sheet,
        metadata_sheet=metadata_sheet,
        encoding=encoding,
        metadata_encoding=metadata_encoding,
    )
    if only:
        data = data.select(groups=only)
    if isinstance(data, bhd.Counts):
        data = _pooled(data, sum_rows, sum_categories, prevalence)
    if formula is None and len(data.groups) < 2:
        raise ValueError(f"There is only one group, {data.groups[0]!r}. A comparison needs two.")
    given: dict[str, Any] = {
        "formula": formula,
        "test": test[0] if test and len(test) == 1 else test,
        "strata": strata[0] if strata and len(strata) == 1 else strata,
        "clusters": False if no_clusters else clusters,
        "paired": paired_by,
        "reference": reference,
        "relative_to": relative_to,
        "depth": depth,
        "n_resamples": resamples,
        "n_jobs": jobs,
    }
    options = {name: value for name, value in given.items() if value is not None}
    method: Callable[..., Any] = bhd.compare_counts if counts else bhd.compare_means
    _deliver(method(data, rng=seed, progressbar=sys.stderr.isatty(), **options), outputs)


def _pooled(data: "bhd.Counts", rows: Texts, categories: Text, prevalence: float | None) -> Any:
    if rows:
        data = data.sum_rows(rows)
    if categories is not None:
        data = data.sum_categories(categories)
    return data if prevalence is None else data.keep_prevalent(prevalence)


@app.command()
def demo(
    html: Annotated[Path, typer.Option(metavar="OUT", help="The report.")] = Path("golub.html"),
) -> None:
    """Compare two leukaemia types in Golub's 3,051 genes."""
    outputs = _plan_outputs([], html=html)
    _deliver(bhd.compare_means(bhd.datasets.golub(), rng=0, progressbar=False), outputs)


type Outputs = dict[Path, Callable[[Any], bytes]]


def _plan_outputs(
    inputs: Sequence[Output], *, html: Output, table: Output = None, effects: Output = None
) -> Outputs:
    """How to render each output. A bad path is refused now, and not after the analysis."""
    from bayeshd.io.spreadsheets import table_encoder

    taken = [path for path in inputs if path is not None]
    for path in filter(None, [html, table, effects]):
        folder = path.resolve().parent
        if any(_same_file(path, other) for other in taken):
            raise ValueError(f"Cannot write {path}: it is also an input or another output.")
        if path.exists() and not path.is_file():
            raise ValueError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ValueError(f"Cannot write {path}: {folder} is missing or read-only.")
        taken.append(path)
    outputs: Outputs = {}
    if html is not None:
        outputs[html] = lambda result: result.to_html().encode()
    if table is not None:
        encode_tests = table_encoder(table)
        outputs[table] = lambda result: encode_tests(result.to_frame())
    if effects is not None:
        encode_effects = table_encoder(effects)
        outputs[effects] = lambda result: encode_effects(result.effects)
    return outputs


def _same_file(one: Path, other: Path) -> bool:
    both_exist = one.exists() and other.exists()
    return one.samefile(other) if both_exist else one.resolve() == other.resolve()


def _deliver(result: Any, outputs: Outputs) -> None:
    """Render everything before replacing anything, so that a failure leaves old files alone."""
    from bayeshd.io.files import write_bytes

    contents = {path: render(result) for path, render in outputs.items()}
    for path, content in contents.items():
        write_bytes(path, content)
    print(_CONTROL_CHARACTERS.sub(" ", str(result)), flush=True)
    for path in contents:
        print(f"Wrote {path}", file=sys.stderr)


def _tell(kind: str, message: object) -> None:
    """One line on standard error, in the command line's terms."""
    text = " ".join(str(message).splitlines())
    for python, shell in _COUNTERPARTS.items():
        text = text.replace(python, shell)
    text = re.sub(rf"(?<= )({_KEYWORDS})=", lambda match: f"--{match[1].replace('_', '-')}", text)
    text = re.sub(r"(--[a-z-]+)(?=')", r"\1 ", text)
    print(_CONTROL_CHARACTERS.sub(" ", f"bayeshd: {kind}: {text}"), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(record=True) as caught:
            status = app(list(arguments) or ["--help"], prog_name="bayeshd", standalone_mode=False)
    except typer.TyperException as error:
        _tell("error", f"{error.format_message()} See bayeshd compare --help.")
        return 2
    except OSError as error:
        _tell("error", f"{error.filename}: {error.strerror}." if error.filename else error)
    except (ValueError, ImportError) as error:
        _tell("error", error)
    except MemoryError:
        _tell("error", "There is not enough memory for this table. Choose fewer variables.")
    else:
        for message in dict.fromkeys(str(warning.message) for warning in caught):
            _tell("warning", message)
        return status or 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
