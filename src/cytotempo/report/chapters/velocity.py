"""RNA velocity, and whether to trust it."""

from collections.abc import Iterator

from ... import pl
from ...tl import VelocityTrust
from ..blocks import Answer, Chapter, Picture, Section, Table
from ..exhibit import Exhibit, Listing
from ..references import Citations
from ..words import counted

_STREAMS = (
    "Where the cells are heading. Streams follow the cells that have a confident direction, fade where fewer have one, "
    "and end where under a fifth do. Their length says nothing of speed."
)
_CONFIDENCE = "Each cell's confidence in its direction. Chance accounts for at most 5% of the dark blue cells."
_DIRECTION = (
    "Velocity across each known step: 1 is straight along it, and -1 straight against. A step is unclear if its cells "
    "have no confident direction, its genes disagree, or its two states differ too little in the way the cells move."
)
_PORTRAITS = (
    "Any genes that you named, and then those that best support the arrows. Each dot is a cell's normalised counts, "
    "averaged with its neighbours'. Unspliced RNA comes first, so more of it than at the steady state (dashed) "
    "suggests that a gene is being switched on, and less that it is being switched off. One gene alone can mislead."
)
_SWITCHING = (
    "The genes that change fastest in each state's confident cells. The rate is in standard deviations of the gene, "
    "and in the model's own unit of time."
)


def answers(result: VelocityTrust) -> Iterator[Answer]:
    yield Answer.from_summary("Can velocity be trusted?", result.summary())


def sections(result: VelocityTrust) -> Iterator[Section]:
    yield Section(
        "Velocity",
        Picture("velocity_streams", _STREAMS, pl.velocity_streams, result),
        Picture("velocity_confidence", _CONFIDENCE, pl.velocity_confidence, result, secondary=True),
        Table("Share of confident cells", result.states, "velocity_states.csv", folded=True),
        Picture("velocity_direction", _DIRECTION, pl.velocity_direction, result),
        Table("Transitions", result.transitions, "velocity_direction.csv", folded=True),
        Picture("velocity_portraits", _PORTRAITS, pl.velocity_portraits, result),
        Picture("velocity_genes", _SWITCHING, pl.velocity_genes, result, secondary=True),
        Table("Genes being switched on and off", result.switching, "switching_genes.csv", folded=True),
        Table("Unspliced share", result.shares, "unspliced_share.csv", folded=True),
    )


def methods(result: VelocityTrust, cite: Citations) -> Iterator[str]:
    model = result.record["model"]
    if model == "joint":
        yield (
            "RNA velocity was estimated with cytotempo's joint model, which fits one direction for each group of "
            f"similar cells to the splicing equations {cite('velocity')} of all genes together."
        )
    elif model == "dynamical":
        yield f"RNA velocity was estimated with the dynamical model {cite('velocity')}."
    elif model == "steady":
        yield f"RNA velocity was estimated with the steady-state model, as scVelo defines it {cite('velocity')}."
    elif result.record["origin"] == "stored":
        yield "The RNA velocity stored with the data was used."
    if result.record["confident"] is not None:
        yield (
            "A cell's direction was called confident at a false discovery rate of 5%, against fits to the same counts "
            "with each gene's molecules shuffled between spliced and unspliced."
        )
    if n_steps := len(result.transitions):
        yield f"The direction was checked across {counted(n_steps, 'known step')} between states or times."


def exhibit(result: VelocityTrust) -> Exhibit:
    steps = result.transitions[result.transitions["source"] == "lineage"].drop(columns="source")
    listings = [
        Listing("Genes being switched on and off", result.switching, "switching_genes.csv"),
        Listing("Genes with a velocity", result.genes, "velocity_genes.csv"),
        Listing("Known edges, checked by velocity", steps, "velocity_direction.csv"),
    ]
    if result.cells.empty:
        return Exhibit(listings)
    confidence = result.cells[["confidence"]].dropna(axis=1, how="all")
    return Exhibit(
        listings,
        confidence.rename(columns={"confidence": "Confidence in the direction"}),
        places=result.cells[["x", "y", "dx", "dy"]],
        about_arrows=Answer.from_summary("", result.verdict).short,
        genes=list(result.portraits["gene"].unique()),
    )


CHAPTER = Chapter(
    "velocity",
    50,
    answers,
    sections,
    methods,
    upstream=True,
    notable=lambda result: result.status != "unchecked",
    exhibit=exhibit,
)
