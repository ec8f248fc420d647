"""Numbers in a file that are no measurements."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayeshd.data import Counts, Samples
from bayeshd.io import read_counts, read_samples
from tests.data.helpers import write

SPECIES = (
    "Abax Bembidion Carabus Dyschirius Elaphrus Harpalus Leistus Nebria Oodes Patrobus Trechus"
)
GROUPS = list("aabbab")


def tally(names=None, seed=0):
    names = SPECIES.split() if names is None else names
    values = np.random.default_rng(seed).poisson(40, (6, len(names)))
    return pd.DataFrame(values, columns=names).rename(index="S{}".format)


def saved(folder, table, transposed=False):
    text = (
        table.T.rename_axis("gene").to_csv() if transposed else table.to_csv(index_label="sample")
    )
    return write(folder, text)


def inserted(table, position, **columns):
    table = table.copy()
    for name, column in columns.items():
        table.insert(position, name, column)
    return table


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    "names",
    [["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"], ["X__not_aligned"], ["*"],
     ["__no_feature", "__ambiguous"], ["no_feature", "ambiguous"], ["UNMAPPED"],
     ["Unassigned_NoFeatures"]],
)  # fmt: skip
def test_tallies_are_left_out(tmp_path, names, transposed):
    table = inserted(tally(), 4, **tally(names, 1))
    data = read_counts(saved(tmp_path, table, transposed))
    assert data.to_frame().equals(tally())
    assert names[0] in repr(data)
    with pytest.raises(ValueError, match="is a tally"):
        Counts(table)


@given(
    name=st.sampled_from(["Total", "sum", "all taxa", "lib.size", "n_reads", "Gesamt"]),
    position=st.integers(0, 11),
    transposed=st.booleans(),
    read=st.sampled_from([read_counts, read_samples]),
    seed=st.integers(0, 99),
)
def test_a_total_is_found_by_its_values(tmp_path_factory, name, position, transposed, read, seed):
    parts = tally(seed=seed)
    table = inserted(parts, position, **{name: parts.sum(axis=1)})
    data = read(saved(tmp_path_factory.getbasetemp(), table, transposed))
    assert data.variables == tuple(parts)
    assert data.metadata[name].tolist() == table[name].tolist()
    with pytest.raises(ValueError, match=name):
        Counts(table)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", ["Total", "pooled", "Mean", "SD"])
def test_a_summary_among_the_samples_is_left_out(tmp_path, name, transposed):
    row = {"Mean": tally().mean().round(1), "SD": tally().std().round(2)}.get(name, tally().sum())
    table = pd.concat([tally()[:2], row.to_frame(name).T, tally()[2:]])
    assert read_counts(saved(tmp_path, table, transposed)).to_frame().equals(tally())


@pytest.mark.parametrize("transposed", [False, True])
def test_subtotals_are_left_out(tmp_path, transposed):
    sums = {
        "Total a": tally()[:3].sum(),
        "b mean": tally()[3:].mean().round(),
        "Total": tally().sum(),
    }
    rows = pd.DataFrame(sums).T
    table = pd.concat([tally()[:3], rows[:1], tally()[3:], rows[1:]])
    assert read_counts(saved(tmp_path, table, transposed)).to_frame().equals(tally())
    assert read_counts(saved(tmp_path, tally().rename({"S3": "total RNA"}), transposed)).n == 6


def test_traits_and_depths_beside_a_few_counts(tmp_path):
    few = tally().iloc[:, :4]
    table = few.assign(year=[2009, 2011] * 3, depth=[5, 9, 30] * 2)
    assert read_counts(saved(tmp_path, table)).to_frame().equals(few)


def test_a_sample_named_total_that_is_none_is_refused_until_included(tmp_path):
    path = saved(tmp_path, tally().rename(index={"S2": "Total"}))
    with pytest.raises(ValueError, match=r"'Total' is named like a summary.*include="):
        read_counts(path)
    assert read_counts(path, include=["Total"]).n == 6


def test_a_depth_is_larger_than_the_sum_and_a_total_may_count_the_tallies(tmp_path):
    parts, lost = tally(), tally(["N_unmapped"], 1)
    deep = inserted(parts, 5, depth=parts.sum(axis=1) + np.arange(6) * 90)
    everything = parts.join(lost).pipe(lambda table: table.assign(input=table.sum(axis=1)))
    for table in (deep, everything):
        assert read_counts(saved(tmp_path, table)).to_frame().equals(parts)
    assert read_counts(saved(tmp_path, deep), include=["depth"]).p == 12


def test_a_total_that_outlives_one_of_its_parts_is_left_out(tmp_path):
    parts = tally() / 8
    path = saved(tmp_path, parts.assign(Total=parts.sum(axis=1)), transposed=True)
    assert read_samples(path, exclude=["Abax"]).to_frame().equals(parts.drop(columns="Abax"))


def test_measurements_and_words_that_only_sound_like_totals_stay(tmp_path):
    water = pd.DataFrame({"depth": [900, 50, 700, 80], "salt": 35.1, "heat": [4, 9.5, 5, 8]})
    assert read_samples(saved(tmp_path, water)).p == Samples(water).p == 3
    words = inserted(tally(), 3, total=[0, 2, 0, 1, 0, 0], ambiguous=1, MAX=[9, 8, 7, 9, 8, 7])
    assert read_counts(saved(tmp_path, words)).p == Counts(words).p == 14
    assert Counts(pd.DataFrame([[1, 1, 2], [0, 1, 1], [2, 0, 2], [1, 0, 1]])).p == 3


@pytest.mark.parametrize("taxa", [3, 12])
def test_metadata_after_the_taxa(tmp_path, taxa):
    table = tally(["Unassigned;__", *(f"d__Bacteria;p__{name}" for name in SPECIES.split()[:taxa])])
    after = {
        "reactor": 5,
        "pH": 6.5,
        "body": GROUPS,
        "elevation": np.arange(6) * 70,
        "sample_ID": "k",
    }
    described = table.assign(**after, when=[3, 4, "late", 1, 2, 2])
    data = read_counts(write(tmp_path, described.to_csv(index_label="index")), "body")
    assert data.to_frame().equals(table)
    assert data.metadata["elevation"].tolist() == [0, 70, 140, 210, 280, 350]
    with pytest.raises(ValueError, match="'elevation' seems to number or describe"):
        Counts(table.assign(elevation=np.arange(6) * 70))


def test_columns_cut_off_from_the_rest_by_text(tmp_path):
    after = {"class": GROUPS, "elevation": [0, 70, 0, 5, 9, 70]}
    series = tally([f"sp{j}" for j in range(12)])
    assert read_counts(saved(tmp_path, series.assign(**after)), "class").p == 12
    assert read_counts(saved(tmp_path, inserted(series, 10, kind=GROUPS)), "kind").p == 12
    path = saved(tmp_path, tally().assign(**after))
    with pytest.raises(ValueError, match=r"'elevation' stand.* apart.*include="):
        read_counts(path, "class")
    assert read_counts(path, "class", ["elevation"]).p == 11
    assert read_counts(path, "class", include=["elevation"]).p == 12


def test_a_column_beside_otus_is_refused_until_it_is_placed(tmp_path):
    table = tally([*(f"Otu{j}" for j in range(8)), "Other", "moisture"])
    with pytest.raises(ValueError, match="'moisture' stand"):
        read_counts(saved(tmp_path, table))
    assert read_counts(saved(tmp_path, table), exclude=["moisture"]).p == 9


LEAVES = ["k__B|p__X|g__a", "k__B|p__X|g__b", "k__B|p__Y|g__c", "k__A|p__Z|g__d"]


def stacked(leaves):
    tops = dict.fromkeys(name.rsplit("|", depth)[0] for depth in (2, 1) for name in leaves)
    sums = {top: leaves.filter(like=f"{top}|").sum(axis=1) for top in tops}
    return pd.DataFrame(sums).join(leaves)


@given(order=st.permutations(range(9)), mark=st.sampled_from(["|", ";", "; "]), rows=st.booleans())
def test_stacked_ranks_are_counted_once(tmp_path_factory, order, mark, rows):
    def spelt(table):
        return table.rename(columns=lambda name: name.replace("|", mark))

    table = spelt(stacked(tally(LEAVES)).iloc[:, order])
    text = (table.T if rows else table).to_csv(sep="\t")
    data = read_counts(write(tmp_path_factory.getbasetemp(), text))
    assert data.to_frame().sort_index(axis=1).equals(spelt(tally(LEAVES)).sort_index(axis=1))
    with pytest.raises(ValueError, match="several ranks"):
        Counts(table)


def test_reads_that_stop_at_a_higher_rank_are_kept(tmp_path):
    table = stacked(tally(LEAVES))
    table[["k__B", "k__B|p__X"]] += 7
    data = read_counts(saved(tmp_path, table, transposed=True))
    assert data.variables == (*LEAVES, "k__B|p__X|unresolved")
    assert data.totals.tolist() == (table["k__B"] + table["k__A"]).tolist()


def test_stacked_percentages_and_a_chosen_rank(tmp_path):
    leaves = tally(LEAVES)
    table = stacked(100 * leaves.div(leaves.sum(axis=1), axis=0)).round(2)
    path = saved(tmp_path, table, transposed=True)
    assert read_samples(path).to_frame().equals(table[LEAVES])
    for rank in ("phylum", "p", 2):
        assert read_samples(path, rank=rank).variables == ("k__B|p__X", "k__B|p__Y", "k__A|p__Z")
    with pytest.raises(ValueError, match=r"several ranks.*rank="):
        read_samples(saved(tmp_path, np.log(table), transposed=True))


def test_lineages_of_several_depths_that_share_no_reads_all_stay(tmp_path):
    for names in (["k__B", "k__B;p__X;g__a", "k__B;p__X", "k__B;p__Y;g__c"], ["P1", "P1;P2", "P3"]):
        assert read_counts(saved(tmp_path, tally(names), transposed=True)).p == len(names)


def test_a_column_of_ranks_needs_a_choice(tmp_path):
    path = write(tmp_path, "taxon,rank,S1,S2\nA,genus,9,8\nA x,species,5,1\nA y,species,4,7\n")
    with pytest.raises(ValueError, match=r"ranks 'genus', 'species'.*rank="):
        read_counts(path)
    assert read_counts(path, rank="species").values.tolist() == [[5, 4], [1, 7]]
    assert read_counts(path, exclude=["rank"]).p == 3
