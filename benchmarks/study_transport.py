"""How well a coupling predicts a time that it has not seen: python -m benchmarks.study_transport

The times on both sides are coupled, pairs are drawn from the plan, and a point is put the right part of the way along
each. The figures are the Wasserstein and the energy distance from those points to the real cells, over those of random
pairs. The first rewards averaging away the noise of two cells, which random pairs do most. Principal components are
fitted without the held-out time. The study also compares LARRY's later inflow with its clones.
"""

import math

import anndata as ad
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist

import cytotempo as ct
from cytotempo.core.parallel import runtime
from cytotempo.numerics.pca import pca, project
from cytotempo.numerics.transport import couple
from cytotempo.preprocessing.cycle import cycle_genes
from cytotempo.timecourse.course import Course
from cytotempo.timecourse.flows import FLOW_EPSILON
from cytotempo.timecourse.growth import with_expected_growth

from .harness import DATA

COURSES = (
    *("hepatoblast_yang2017", "embryo_guo2010", "larry_weinreb2020", "mef_treutlein2016"),
    *("myoblast_trapnell2014", "fetal_liver_su2017", "reprogramming_schiebinger2019"),
)
_POINTS, _DRAWS = 300, 8


def _plans(source, target, expected):
    # moscot enforces both marginals at an epsilon of 0.001. It is solved here by our solver, as moscot's stalls.
    moscot = {"epsilon": 0.001, "source_penalty": math.inf, "target_penalty": math.inf, "tolerance": 0.01}
    for name, settings in (
        ("ours", {"epsilon": FLOW_EPSILON, "source_mass": expected}),
        ("ours, without the cell cycle", {"epsilon": FLOW_EPSILON}),
        ("Waddington-OT's settings", {}),
        ("moscot's settings", moscot),
    ):
        plan = couple(source, target, **settings)
        yield name, plan.sent[:, None] * plan.transitions(slice(None))
    yield "random pairs", np.ones((len(source), len(target)))


def _distances(plan, source, target, part, real, rng):
    plan = plan / plan.sum(axis=1, keepdims=True) ** (1 - part)  # the growth that is still to come
    rows, columns = np.divmod(rng.choice(plan.size, _POINTS, p=plan.ravel() / plan.sum()), len(target))
    points = (1 - part) * source[rows] + part * target[columns]
    costs = cdist(points, real[np.resize(rng.permutation(len(real)), _POINTS)], "sqeuclidean")
    energy = 2 * cdist(points, real).mean() - pdist(points).mean() - pdist(real).mean()
    return np.sqrt(costs[linear_sum_assignment(costs)].mean()), energy


def held_out(name):
    adata = ct.pp.prepare(ad.read_h5ad(DATA / "timecourse" / f"{name}.h5ad"), protect="state", graph=False)
    values, time = adata[:, adata.var["highly_variable"]].X.copy(), adata.obs["time_order"].to_numpy()
    times = adata.obs.groupby("time_order")["time"].first().astype(str).tolist()
    states = adata.obs["state"].astype("category").cat
    course = Course(adata.X, True, time, states.codes.to_numpy(int), times, list(states.categories))
    course = with_expected_growth(course, cycle_genes([adata.var_names]))
    days, growth = course.elapsed, course.growth
    for middle in range(1, time.max()):
        fitted = pca(values[time != middle], 30)
        points = project(values, fitted.loadings, fitted.mean)
        source, real, target = (points[time == middle + offset] for offset in (-1, 0, 1))
        span = days[middle + 1] - days[middle - 1]
        growing = np.minimum(np.diff(days[middle - 1 : middle + 2]), course.growth_lasts).sum()
        expected = None if growth is None else np.exp(growth[time == middle - 1] * growing)
        between = source, target, (days[middle] - days[middle - 1]) / span, real
        found = {
            method: np.mean([_distances(plan, *between, np.random.default_rng(seed)) for seed in range(_DRAWS)], axis=0)
            for method, plan in _plans(source, target, expected)
        }
        for number, measure in enumerate(("Wasserstein", "energy")):
            ratios = {method: both[number] / found["random pairs"][number] for method, both in found.items()}
            yield {"measure": measure, "course": name} | ratios


def later_inflow():
    adata = ad.read_h5ad(DATA / "timecourse/larry_weinreb2020.h5ad")
    clones = pd.read_csv(DATA / "timecourse/larry_weinreb2020.clones.csv", dtype={"cell": str}, index_col="cell")
    cells = adata.obs.join(clones).query("clone >= 0")
    undifferentiated = cells.query("time == '4'").eval("state == 'undiff'").groupby(cells["clone"]).mean()
    traced = cells.query("time == '6'").assign(share=cells["clone"].map(undifferentiated)).dropna(subset="share")
    table = traced.groupby("state", observed=True)["share"].agg(traced="size", clones="mean").query("traced >= 10")
    adata.obs["none"] = 0.0
    for name, growth in (("ours", None), ("without the cell cycle", "none")):
        flows = ct.tl.timecourse(adata, time="time", state="state", growth=growth, resamples=0).flows
        table[name] = flows.query("`from` == 'undiff' and to_time == '6'").set_index("to")["share_of_ancestors"]
    print("LARRY: the share of each state on day 6 that was undifferentiated on day 4", table.round(2), sep="\n")


def main():
    with runtime(1):
        rows = pd.DataFrame([row for name in COURSES for row in held_out(name)]).set_index(["measure", "course"])
        for measure, table in rows.groupby("measure", sort=False):
            print(measure, table.groupby("course", sort=False).mean().round(3).to_string(), sep="\n")
            nearer = (table["ours"].to_numpy()[:, None] < table).sum()
            print(pd.DataFrame({"mean": table.mean().round(3), f"of {len(table)} times, ours is nearer at": nearer}))
        later_inflow()


if __name__ == "__main__":
    main()
