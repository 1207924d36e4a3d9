"""What a treatment changes."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ... import pl
from ...response.result import Response, changed_genes
from ..blocks import Answer, Bullets, Chapter, Picture, Section, Table, Text
from ..exhibit import Exhibit, Listing
from ..references import Citations
from ..words import counted, joined, quoted

_MOST_DRAWN = 3  # treatments, each at the time of its clearest response
_MOST_ANSWERED = 8  # treatments
_MOST_COLOURED = 6  # contrasts whose results colour the cells of explore.html
_GENES_SHOWN = 50
_CELL_COLUMNS = {
    "score": "Response score",
    "call": "Kind of response",
    "shift": "Shift in expression",
    "lfc": "Change in numbers (log2)",
}
_SPACES = {
    "pca": "the principal components",
    "pca of both layers": "the principal components of spliced and unspliced counts",
    "pca at equal depth": "the principal components of counts downsampled to one depth",
}
_PAPERS = {
    "voom": "Law CW, Chen Y, Shi W, Smyth GK. voom: precision weights unlock linear model analysis tools for RNA-seq "
    "read counts. Genome Biol. 2014;15:R29",
    "moderation": "Smyth GK. Linear models and empirical Bayes methods for assessing differential expression in "
    "microarray experiments. Stat Appl Genet Mol Biol. 2004;3:Article 3",
}


def answers(result: Response) -> Iterator[Answer]:
    found = list(result.answers().items())
    for name, (first, *rest) in found[:_MOST_ANSWERED]:
        yield Answer(f"What changes in {name}?", first, " ".join(rest))
    if others := [name for name, _ in found[_MOST_ANSWERED:]]:
        yield Answer(
            "What changes in the other groups?", "Less than in those above.", f"See below for {joined(others)}."
        )


def _design(result: Response, name: str) -> str:
    about, reference = result.record["contrasts"][name], result.record["parameters"]["reference"]
    if result.record["parameters"]["donor"] is None:
        return about["reason"]
    text = f"This compares {counted(about['donors'], 'donor')} with {quoted(about['level'])} against "
    text += f"{about['donors_reference']:,} with {quoted(reference)}"
    text += f"; {about['pairs']:,} gave cells to both, and are their own controls." if about["pairs"] else "."
    if about["pairs"] == about["donors"] == about["donors_reference"]:
        text = f"Each of {counted(about['pairs'], 'donor')} gave cells to {quoted(about['level'])} and to "
        text += f"{quoted(reference)}, and is its own control."
    if about["left_out"]:
        text += f" The tests leave out {counted(about['left_out'], 'replicate')} that cannot be compared like the rest."
    if about["adjusted_for"] and not about["reason"]:
        text += f" The tests adjust for {joined(map(quoted, about['adjusted_for']))}."
    return f"{text} {about['reason']}".strip()


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=[name for name in table if name in ("contrast", "time", "p") or name.startswith("p_")])


def sections(result: Response) -> Iterator[Section]:
    if len(result.contrasts) > 1:
        caption = "The number of genes that change in each state. A blank had too few cells or donors for a test."
        each = [f"{name}: {' '.join(result.findings(name))}" for name in result.contrasts]
        yield Section(
            "Response: overview",
            Picture("response_overview", caption, pl.response_overview, result),
            Table(
                "Each comparison in numbers",
                result.overview().drop(columns=["level", "time"]),
                "state_response.csv",
                len(result.genes) > 0,
            ),
            Bullets(each, "Each comparison in words", folded=True),
        )
    drawn = result.clearest().drop_duplicates("level")["contrast"].head(_MOST_DRAWN)
    for number, name in enumerate(drawn):
        yield Section(f"Response: {name}", *_contrast(result, name, f"_{number + 1}" * (number > 0)))


def _contrast(result: Response, name: str, suffix: str) -> Iterator[Any]:
    states, abundance, genes, sets = (
        table[table["contrast"] == name] if len(table) else table
        for table in (result.states, result.abundance, result.genes, result.sets)
    )
    captions = _captions(result, paired=result.record["contrasts"][name]["pairs"] > 0)

    def picture(plot: Callable[..., Figure], secondary: bool = False) -> Picture:
        return Picture(plot.__name__ + suffix, captions[plot], plot, result, {"contrast": name}, secondary)

    changed = changed_genes(genes, result.threshold)
    resized = len(abundance) > 0 and bool((abundance["fdr"] < result.threshold).any())
    several = len(result.contrasts) > 1
    yield Text(_design(result, name) + " The other comparisons are in the CSV files." * several)
    untested = len(abundance) > 0 and abundance["fdr"].isna().all()
    numbers = [
        picture(pl.response_shares, secondary=not (resized or untested)),
        Table("Changes in the number of cells of each state", _shown(abundance), "abundance.csv", folded=True),
    ]
    yield from numbers if resized else []
    yield picture(pl.response_states)
    yield Table("The size of each state's response", _shown(states), "state_response.csv", folded=True)
    yield picture(pl.response_genes)
    yield picture(pl.response_top_genes, secondary=changed.empty)
    title = "The genes that change most clearly" if len(changed) else "The leading genes; none is shown to change"
    yield Table(title, _shown((changed if len(changed) else genes).head(_GENES_SHOWN)), "genes.csv", folded=True)
    yield Table("Gene sets", _shown(sets), "gene_sets.csv")
    yield from [] if resized else numbers
    yield picture(pl.response_cells)


def _captions(result: Response, paired: bool) -> dict:
    by_donor = "donor by donor." + " Lines join samples of the same donor." * paired
    distance = (
        "How strongly each state responds: the distance between the two groups' expression, corrected for noise, with "
        "its 95% interval."
    )
    if result.record["distance_of"] == "counts":
        distance += " It is no fold change: if 100 genes doubled or halved, it would be 10."
    genes = "Each gene's fold change against its mean expression."
    if "call" in result.genes:
        genes = (
            "Each gene's fold change in unspliced and in spliced counts. On the dashed line both move, as when "
            "transcription changes. Along the vertical axis, only the unspliced counts have moved so far (early). "
            "Along the horizontal axis, only the spliced counts move, as when the stability of the RNA changes."
        )
    return {
        pl.response_states: f"{distance} A hollow dot is not significant.",
        pl.response_shares: f"Each state's share of the cells, {by_donor}",
        pl.response_genes: genes,
        pl.response_top_genes: f"The leading genes, {by_donor}",
        pl.response_cells: "Where on the map the cells respond. Each cell is tested together with its neighbours, "
        "whatever their state. In grey cells, no change is shown. A shift of 1 is as large as the spread among "
        "neighbouring cells.",
    }


def methods(result: Response, cite: Citations) -> Iterator[str]:
    settings = result.record["parameters"]
    replicates = f"donors ({quoted(settings['donor'])}) as the replicates" if settings["donor"] else "no replicates"
    times = f" at each time ({quoted(settings['time'])})" if settings["time"] else ""
    label, reference = quoted(settings["label"]), quoted(settings["reference"])
    yield f"Levels of {label} were compared with {reference}{times}, with {replicates}."
    if any(not about["reason"] for about in result.record["contrasts"].values()):
        yield (
            f"Effects were tested in linear models with moderated variances {cite('moderation')}, within donors where "
            f"these were paired, and called at a false discovery rate of {100 * result.threshold:g}%."
        )
    if len(result.genes):
        yield (
            "Counts were summed for each donor, level and state, normalised by trimmed means of log ratios, and "
            f"weighted by their trend of variance {cite('voom')}."
        )
    if "call" in result.genes:
        yield "Spliced and unspliced counts were normalised apart, and their ratio was tested too."
    if len(result.sets):
        yield "A gene set's mean log expression in each donor was set against that of the other genes."
    if len(result.abundance):
        yield "The log number of cells in each state was tested against that of the unchanged states."
    if len(result.cells):
        space = _SPACES.get(settings["embedding"], f"the embedding {quoted(settings['embedding'])}")
        yield (
            f"Cells were tested in neighbourhoods of {space}, formed after "
            "removing the directions in which similar cells differ between replicates."
        )
        if result.layout is not None and result.layout[0] == "UMAP":
            yield cite.layout()


def exhibit(result: Response) -> Exhibit:
    hidden = [name for name in result.genes if name in ("time", "symbol", "p") or name.startswith("p_")]
    reasons = dict.fromkeys(about["reason"] for about in result.record["contrasts"].values())
    note = " ".join(["FDR is the false discovery rate.", *reasons]).strip()
    first = ["state", *["contrast"] * (len(result.contrasts) > 1), "call", "fdr_any", "lfc", "lfc_unspliced", "fdr"]
    first = [name for name in first if name in result.genes]
    shown = result.genes[[*first, *result.genes.columns.drop([*first, *hidden])]]
    genes = Listing("Response of each gene", shown, "genes.csv", note)
    if result.layout is None or result.cells.empty:
        return Exhibit([genes])
    columns: dict[str, pd.Series] = {}
    for contrast in result.clearest()["contrast"].head(_MOST_COLOURED):
        own = result.cells[result.cells["contrast"] == contrast]
        own = own.assign(call=own["call"].cat.rename_categories({"": "no change shown"}))
        columns |= {f"{words}: {contrast}": own[name] for name, words in _CELL_COLUMNS.items()}
    axes, places = result.layout
    return Exhibit([genes], pd.DataFrame(columns), places=pd.DataFrame(places, columns=["x", "y"]), axes=axes)


CHAPTER = Chapter("response", 10, answers, sections, methods, _PAPERS, exhibit=exhibit)
