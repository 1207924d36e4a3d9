"""Seconds and memory of every public function, over sizes of input, and how they grow."""

from contextlib import suppress

from .growth import COMPARED, QUICK_SIZES, SIZES, STUDY, Calls, header, line, not_timed, uncompiled
from .harness import measure, timed

NOT_TIMED = {"datasets.download", "datasets.fetch"}  # they need the network


def _input_and_output(call, work, n_cells, n_genes):
    raw = call("datasets.simulate", n_cells=n_cells, n_genes=n_genes, **STUDY)
    call("datasets.available")
    for suffix in ("zarr", "h5ad"):
        call(f"io.write {suffix}", raw, work / f"written.{suffix}")
        call(f"io.read {suffix}", work / f"written.{suffix}")
    raw.obs.to_csv(work / "cells.csv")
    call("io.read_table", work / "cells.csv")
    raw.uns["lineage"].to_csv(work / "lineage.csv", index=False)
    call("io.read_edges", work / "lineage.csv")
    genes, size = raw.var_names.to_series(), min(n_genes // 4, 150)
    sets = ("\t".join([f"set{number}", "", *genes.sample(size, random_state=number)]) for number in range(25))
    (work / "sets.gmt").write_text("\n".join(sets))
    return raw, call("io.read_gene_sets", work / "sets.gmt")


def _preparation(call, raw):
    stepwise = call("pp.filter_genes", call("pp.filter_cells", raw))
    for name in ("scales", "doublets", "size_factors", "variable_genes"):
        call(f"pp.{name}", stepwise)
    adata = call("pp.prepare", raw)
    for name in ("is_prepared", "ensure_prepared", "neighbors", "sketch"):
        call(f"pp.{name}", adata)
    call("pp.correct_batches", corrected := adata.copy(), "batch")
    report = call("pp.report", corrected)
    call("pl.quality", report)
    call("pl.batch_corrections", report)
    return adata, report


def _plots(call, result, *names):
    from cytotempo.core.errors import NotApplicableError

    for name in names:
        with suppress(NotApplicableError):  # the table then lists it as not timed
            call(f"pl.{name}", result)


def _response(call, adata, gene_sets):
    result = call("tl.response", adata, label="condition", state="state", gene_sets=gene_sets)
    _plots(call, result, *(f"response_{name}" for name in ("states", "shares", "top_genes", "genes", "cells")))
    over_time = call("tl.response with times", adata, label="condition", state="state", time="time")
    _plots(call, over_time, "response_overview")
    return result


def _motion(call, adata, course):
    call("tl.velocity", adata)
    call("tl.velocity_graph", adata)
    trust = call("tl.velocity_trust", adata, **course)
    _plots(call, trust, *(f"velocity_{name}" for name in ("direction", "streams", "confidence", "portraits", "genes")))
    fates = call("tl.fates", adata, state="state", root="A", label="condition")
    _plots(
        call, fates, "fates", *(f"fate_{name}" for name in ("probabilities", "shares", "heatmap", "trends", "shifts"))
    )
    _plots(call, call("tl.fates with times", adata, state="state", time="time"), "fate_ancestors")
    return trust, fates


def _comparison(call, adata, course):
    from cytotempo.integration.registry import methods

    for method in methods():
        call(f"tl.integrate {method}", adata, method)
    result = call("tl.compare", adata, **COMPARED, **course, evaluators="propagation,paga")
    _plots(call, result, "ranking", "scores", "run_times", "confusion", "roc", "embeddings", "trajectories", "drivers")
    call("tl.rank", [result])
    grouped = call(
        "tl.compare by group, on a sketch", adata, **COMPARED, by="batch", evaluators="propagation", sketch=250
    )
    call("pl.ranking_by_group", grouped)
    return result


def _time_course(call, adata, course, gene_sets):
    from cytotempo.timecourse.registry import methods

    options = {"time": "time", "root": "A", "gene_sets": gene_sets, **course}
    for name in methods():
        call(f"tl.timecourse {name}", adata, method=name, **options)
    graph = call("tl.timecourse with arms", adata, label="condition", **options)
    _plots(call, graph, "state_graph", "state_embedding", "flows", "arms")
    call("pl.robustness", call("tl.robustness", adata, **options, cell_rates=[0.5], dropout_rates=[0.5]))
    paths = [call(f"tl.trajectory {m}", adata, state="state", root="A", method=m) for m in ("paga", "slingshot")]
    return graph, paths[0]


def functions(work, sizes):
    """Every public function at each size in turn, in this one process."""
    columns = []
    with timed():
        for size in sizes:
            call = Calls()
            raw, gene_sets = _input_and_output(call, work, *size)
            course = {"state": "state", "lineage": raw.uns["lineage"]}
            call("pl.design", design := call("tl.design", raw, label="condition", time="time"))
            adata, report = _preparation(call, raw)
            results = [_response(call, adata, gene_sets), *_motion(call, adata, course)]
            results += [_comparison(call, adata, course), *_time_course(call, adata, course, gene_sets)]
            call("report.write with explore.html", work / "report", *results, report, design)
            call("tl.run", adata, **COMPARED, evaluators="propagation", state="state", time="time")
            columns.append(call.measured)
    return columns


def _left_out(timed_names):
    import cytotempo as ct

    packages = ("pp", "tl", "pl", "io", "report", "datasets")
    public = {f"{name}.{one}" for name in packages for one in getattr(ct, name).__all__ if one.islower()}
    return public - NOT_TIMED - {name.split()[0] for name in timed_names}


def run(work, quick):
    sizes = QUICK_SIZES if quick else SIZES
    columns = measure(functions, work, [sizes[0], *sizes], environment=uncompiled(work, quick)).value
    yield header(sizes)
    names = sorted(set(columns[0]).intersection(*columns))
    for name in names:
        yield line(f"ct.{name}", sizes, *(column[name] for column in columns))
    for name in sorted(_left_out(names)):
        yield not_timed(f"ct.{name}", sizes)
