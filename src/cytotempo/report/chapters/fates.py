"""What each cell will become, and the genes that lead there."""

from collections.abc import Iterator

import pandas as pd

from ... import pl
from ...access.layout import store_layout
from ...fates.result import LEVEL, SOURCES, Fates, confidence_text
from ..blocks import Answer, Chapter, Picture, Section, Table
from ..exhibit import Exhibit, Listing, Path
from ..references import Citations
from ..words import counted, joined, quoted

_CELL_COLUMNS = {"fate": "Likeliest fate", "commitment": "Commitment", "progress": "Progress"}
_EDGE_COLUMNS = {"parent": "from", "state": "to", "parent_confidence": "confidence", "velocity": "velocity"}


def _label(result: Fates) -> str:
    return quoted(result.record["parameters"]["label"])


def answers(result: Fates) -> Iterator[Answer]:
    ends = [
        f"{row.state} ({confidence_text(row.confidence, row.cells)})" for row in result.terminal_states.itertuples()
    ]
    details = [f"The confidence that each is a final state: {joined(ends, 12)}.", *result.remarks()]
    for name in result.terminal_states.nlargest(6, "cells").sort_index()["state"]:
        genes = result.leading_genes(name, 4)
        details += [f"{joined(genes)} mark{'s' * (len(genes) == 1)} the way to {name}."] if genes else []
    yield Answer("What will the cells become?", f"{joined(result.names, 12)}.", " ".join(details))
    if result.shifts is not None:
        yield Answer.from_summary(f"Does {_label(result)} change their fates?", result.effect_of_label())


def sections(result: Fates) -> Iterator[Section]:
    likeliest = (
        "The cells' states, and their likeliest fates. A cell is drawn paler the less committed it is, that is, the "
        "more evenly its probability is spread over the fates. It is grey where two fates are about equally likely."
    )
    chances = (
        "The probability of each fate. It is estimated from similar cells, not traced, and reflects how many cells of "
        "each lineage were sampled. It does not allow for progenitors that never mature."
    )
    ancestors = "At each time, the states of the cells that have reached each fate or are estimated to be bound for it."
    shares = "How each state's cells are divided between the fates."
    steps = "Each state's role and parent, and whether times and velocity agree with that step"
    yield Section(
        "Fates",
        Picture("fates", likeliest, pl.fates, result),
        len(result.names) > 1 and Picture("fate_probabilities", chances, pl.fate_probabilities, result),
        Picture("fate_shares", shares, pl.fate_shares, result, secondary=True),
        "time" in result.cells and Picture("fate_ancestors", ancestors, pl.fate_ancestors, result),
        Table(
            "Terminal states, with the share of the starting cells that ends in each",
            result.terminal_states,
            "terminal_states.csv",
        ),
        Table(steps, result.states.drop(columns=list(result.probabilities)), "fate_states.csv", folded=True),
    )
    heat = (
        "The genes that mark the way to each fate rather than to the others, in the order in which they are switched "
        "on. They go with the fate, and need not cause it. Progress is the share of the way from the start to the fate "
        "that a cell has gone."
    )
    curves = "The leading genes of each fate, along the way to it."
    leading = result.genes[result.genes["fdr"] <= LEVEL].groupby("fate").head(10).drop(columns=["p", "onset_order"])
    yield Section(
        "The genes of each fate",
        Picture("fate_heatmap", heat, pl.fate_heatmap, result),
        Picture("fate_trends", curves, pl.fate_trends, result, secondary=True),
        Table("The leading genes of each fate", leading, "fate_genes.csv", folded=True),
    )
    if result.shifts is not None and result.trend_changes is not None:
        caption = (
            "The treatment's effect on the fates of the same starting cells, and on progress, with 95% intervals "
            "across donors. A lineage that grows or dies faster looks the same as one that more cells choose."
        )
        changed = result.trend_changes[result.trend_changes["fdr"] <= LEVEL].sort_values("p").drop(columns="p")
        yield Section(
            f"Fates by {_label(result)}",
            Picture("fate_shifts", caption, pl.fate_shifts, result),
            Table("Shifts of fate and progress", result.shifts, "fate_shifts.csv"),
            Table("Genes whose trend differs", changed, "fate_trend_changes.csv", folded=True),
        )


def methods(result: Fates, cite: Citations) -> Iterator[str]:
    settings = result.record["parameters"]
    states = (
        f"the states of {quoted(settings['state'])}" if "state" in settings else f"Leiden clusters {cite('leiden')}"
    )
    embedding = f"the embedding {quoted(settings['embedding'])}"
    if settings["merged"]:
        embedding = "cytotempo's “fused” embedding of spliced and unspliced counts"
    if settings["terminal"] is None:
        yield (
            f"Terminal states were those among {states} that ended a branch in at least half of "
            f"{settings['resamples']} resamples{', or that had no descendant in time' * ('time' in settings)}."
        )
    else:
        yield f"Among {states}, {joined(map(quoted, result.names))} were taken as terminal."
    yield (
        f"Fate probabilities were the absorption probabilities {cite('cellrank')} of a random walk on "
        f"{counted(len(result.terminal_cells), 'cell')} in {embedding}, directed by "
        f"{joined(SOURCES[source] for source in result.direction)}."
    )
    if len(result.names) > 1:
        yield (
            "Genes were ranked by their partial correlation with each fate at equal progress. For each half of the "
            "genes, fate and progress were estimated from the other half, and slopes were tested across "
            f"{result.record['genes_tested_across']}."
        )
    if result.shifts is not None:
        yield (
            f"The effects of {quoted(settings['label'])} on fates, progress and genes' trends were tested by moderated "
            "linear models with donors as the replicates, after the groups had been aligned in the embedding by "
            "mutual nearest neighbours."
        )
    yield cite.layout()


def exhibit(result: Fates) -> Exhibit:
    # The page is made before the figures, and draws the cells where they will.
    store_layout(result.adata, result.record["parameters"]["embedding"], result.record["seed"])
    paths = [Path(name, f"Progress toward {name}", f"Probability of {name}") for name in result.names]
    cells = pd.concat(
        [
            result.cells[list(_CELL_COLUMNS)].rename(columns=_CELL_COLUMNS),
            result.probabilities.set_axis([path.weight for path in paths], axis=1),
            result.progress.set_axis([path.along for path in paths], axis=1),
        ],
        axis=1,
    )
    steps = result.states[result.states["parent"] != ""].rename(columns=_EDGE_COLUMNS)
    listings = [
        Listing("Each gene's link to each fate", result.genes, "fate_genes.csv"),
        Listing("Transitions toward the fates", steps.filter(list(_EDGE_COLUMNS.values())), "fate_states.csv"),
    ]
    if result.trend_changes is not None:
        listings.append(Listing("Trends compared by condition", result.trend_changes, "fate_trend_changes.csv"))
    return Exhibit(listings, cells, result.cells["state"], {"Progress toward each fate": paths})


CHAPTER = Chapter("fates", 30, answers, sections, methods, exhibit=exhibit)
