"""The samples, donors and times of the study."""

from collections.abc import Iterator
from typing import Any

from ... import pl
from ...design.summary import DesignSummary
from ..blocks import Answer, Bullets, Chapter, Picture, Section, Table, Text
from ..words import counted, joined


def answers(result: DesignSummary) -> Iterator[Answer]:
    yield Answer.from_summary("What was measured?", result.summary())


def sections(result: DesignSummary) -> Iterator[Section]:
    record = result.record
    opening = f"The input has {counted(record['n_cells'], 'cell')} and {counted(record['n_genes'], 'gene')}"
    if record["unspliced_share"] is not None:
        opening += f", and {record['unspliced_share']:.0%} of its counts are unspliced"
    times = f" In order, the times are {joined(result.time_order)}." if result.time_order else ""
    notes = [note for note in (*record["notes"], *result.confounding["note"]) if note]
    blocks: list[Any] = [Text(f"{opening}.{times}"), Bullets(notes)]
    if len(result.samples) > 1:
        depth = " and sequencing depth" * bool(result.samples["median_counts"].notna().any())
        blocks.append(Picture("design", f"The size{depth} of each sample, as it was given.", pl.design, result))
        blocks.append(Table("Samples", result.samples, "samples.csv", folded=True))
    confounding = result.confounding.drop(columns="note")
    blocks.append(
        Table("Whether donor, batch, time and treatment are confounded", confounding, "confounding.csv", folded=True)
    )
    blocks.append(
        Table(
            "Which library of the annotation matched which of the counts", result.barcode_map, "barcode_map.csv", True
        )
    )
    if not result.unmatched.empty:
        counts = result.unmatched.groupby(["side", "reason"], observed=True).size().reset_index(name="cells")
        blocks.append(Table("Unmatched cells, each named in unmatched.csv", counts, "unmatched.csv"))
    yield Section("The samples", *blocks)


CHAPTER = Chapter("design", 80, answers, sections)
