"""The trajectory and pseudotime."""

from collections.abc import Iterator

from ... import pl
from ...trajectory.confidence import DOUBTFUL, ON_RING
from ...trajectory.result import TrajectoryResult
from ..blocks import Answer, Chapter, Picture, Section, Table
from ..exhibit import Exhibit, Listing, Path
from ..references import Citations
from ..words import counted, edges_in_words, joined, quoted, some_of

IMPORTANCE = (
    "The genes that best predict a cell's place on the trajectory. They mark progress; to find those that lead toward "
    "one end rather than another, use fates."
)


def answers(result: TrajectoryResult) -> Iterator[Answer]:
    sure = result.transitions
    short = f"{counted(len(result.states), 'state')}, joined by {counted(len(sure), 'transition')}."
    if sure.empty:
        short = "This data cannot tell which state gives rise to which."
    details = [f"Pseudotime orders {counted(len(result.cells), 'cell')}, from the cell {quoted(result.root)}."]
    details += result.doubts()
    genes = result.drivers.loc[result.drivers["importance"] > 0, "gene"].head(6)
    if len(genes):
        details.append(f"A cell's place is best predicted by {joined(genes)}.")
    if n_unreached := result.cells["pseudotime"].isna().sum():
        details.append(f"The graph does not join {counted(n_unreached, 'cell')} to the root.")
    yield Answer("What is the trajectory?", short, " ".join(details), edges_in_words(sure))


def sections(result: TrajectoryResult) -> Iterator[Section]:
    cells = some_of(len(result.embedding), len(result.cells))
    caption = f"States and pseudotime, over {cells}. Only a solid arrow is a finding."
    yield Section(
        "Inferred trajectory",
        Picture("pseudotime", caption, pl.trajectories, result),
        Picture("pseudotime_genes", IMPORTANCE, pl.drivers, result),
        Table("Transitions", result.transitions.drop(columns=["directed", "note"]), "trajectory_edges.csv"),
        Table("Links that are no findings", result.edges.query("note != ''"), "trajectory_edges.csv", folded=True),
        Table("States, with their median pseudotime", result.states, "trajectory_states.csv", folded=True),
    )


def methods(result: TrajectoryResult, cite: Citations) -> Iterator[str]:
    settings = result.record["parameters"]
    states = f"the states of {quoted(settings['state'])}" if settings["state"] else f"Leiden clusters {cite('leiden')}"
    source = f" from the embedding or graph {quoted(settings['integration'])}" if settings["integration"] else ""
    yield (
        f"A trajectory through {states} was inferred{source} by {cite.trajectory(settings['method'])}, rooted at the "
        f"cell {quoted(result.root)}. Genes were ranked by their importance in random forests of "
        f"{settings['n_trees']:,} trees that predict a cell's place {cite('dynverse')}."
    )
    yield cite.layout()


def exhibit(result: TrajectoryResult) -> Exhibit:
    names = {"pseudotime": "Pseudotime"} | {f"pseudotime_to_{leaf}": f"Pseudotime to {leaf}" for leaf in result.curves}
    paths = [Path(leaf, f"Pseudotime to {leaf}") for leaf in result.curves] or [Path("", "Pseudotime")]
    edges = result.edges[result.edges["note"].isin(["", DOUBTFUL, ON_RING])]
    listings = [
        Listing("Genes by importance for a cell's place", result.drivers, "drivers.csv"),
        Listing("Transitions of the trajectory", edges, "trajectory_edges.csv"),
    ]
    cells = result.cells[list(names)].rename(columns=names)
    return Exhibit(listings, cells, result.cells["state"], {"Pseudotime": paths}, result.embedding)


CHAPTER = Chapter("trajectory", 40, answers, sections, methods, exhibit=exhibit)
