"""How often the 95% intervals of `bio estimate` hold the truth, and what a large map costs.

The boreal plots are found through BIO_REFERENCE_DATA.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from lightning_bio.estimation.inventory import Sample, estimate_areas
from lightning_bio.estimation.nested import Parts
from lightning_bio.plots.splits import assign_folds
from lightning_bio.regressors.ensemble import Ensemble
from lightning_bio.regressors.linear import ridge


def out_of_fold(learn, x, y, groups):
    predicted, folds = np.empty(len(y)), assign_folds(groups, min(10, len(set(groups))), seed=0)
    for held in (folds == fold for fold in np.unique(folds)):
        predicted[held] = learn(x[~held], y[~held])(x[held])
    return predicted[:, None]


def ridge_regression(x, y):
    return ridge(x, y)[0]


def nearest_three(x, y):
    tree = KDTree(x / x.std(axis=0))
    return lambda new: y[tree.query(new / x.std(axis=0), 3)[1]].mean(axis=1)


def forest(rng, shared, stands=80):
    """Stands of 20 to 200 cells. Errors grow with the biomass, and `shared` is the stands' part."""
    stand = np.repeat(np.arange(stands), rng.integers(20, 200, stands))
    height = rng.uniform(8, 32, stands)[stand] + rng.normal(0, 2, len(stand))
    cover = rng.uniform(0.5, 0.9, stands)[stand] + rng.normal(0, 0.05, len(stand))
    others = rng.normal(size=(stands, 4))[stand] + rng.normal(0, 0.5, (len(stand), 4))
    error = shared**0.5 * rng.normal(size=stands)[stand]
    error += (1 - shared) ** 0.5 * rng.normal(size=len(stand))
    biomass = 4 * height.clip(0) ** 1.4 * cover * (1 + 0.18 * error).clip(0)
    return stand, np.column_stack([height, cover, height * cover, others]), biomass


def inventory(rng, shared, plots, learn, design="random"):
    """A row for each stand of one simulated inventory, and a last one for the whole."""
    stand, x, y = forest(rng, shared)
    sizes, count = np.bincount(stand), stand.max() + 1
    rows = rng.choice(len(y), plots, replace=False)
    if design == "four a stand":
        chosen = rng.choice(count, plots // 4, replace=False)
        rows = np.hstack([rng.choice(np.flatnonzero(stand == s), 4, replace=False) for s in chosen])
    inside = [*(np.flatnonzero(stand[rows] == s) for s in range(count)), np.arange(plots)]
    sample = Sample(y[rows], x[rows], stand[rows], inside, is_linear=True)
    if learn:
        by_plot, by_stand = (out_of_fold(learn, x[rows], y[rows], g) for g in (rows, stand[rows]))
        sample = Sample(y[rows], by_plot, stand[rows], inside, without_stand=by_stand)
        x = learn(x[rows], y[rows])(x)[:, None]
    parts = Parts(
        area=np.r_[np.arange(count), np.full(count, count)],
        stand=np.tile(np.arange(count), 2),
        share=np.r_[np.ones(count), sizes / sizes.sum()],
        size=np.tile(sizes, 2),
        x=np.tile(pd.DataFrame(x).groupby(stand).mean(), (2, 1)),
        area_count=count + 1,
    )
    table = estimate_areas(parts, sample).assign(truth=[*np.bincount(stand, y) / sizes, y.mean()])
    kinds = np.where(table["plots"][:-1] > 0, "stands with plots", "stands without")
    return table.assign(kind=[*kinds.tolist(), "whole area"])


def coverage(runs, seed=0, **options):
    rng = np.random.default_rng(seed)
    table = pd.concat([inventory(rng, **options) for _ in range(runs)])
    return table["truth"].between(table["lower"], table["upper"]).groupby(table["kind"]).mean()


def simulated(runs):
    usual = {"shared": 0.3, "plots": 100, "learn": ridge_regression}
    cases = {
        "ridge": {},
        "linear": {"learn": None},
        "3 nearest neighbours": {"learn": nearest_three},
        "10% shared": {"shared": 0.1},
        "60% shared": {"shared": 0.6},
        "40 plots": {"plots": 40},
        "four a stand": {"design": "four a stand"},
    }
    for name, changed in cases.items():
        print(name, coverage(runs, **usual | changed).round(3).to_dict(), flush=True)


def ensemble(runs):
    print(coverage(runs, shared=0.3, plots=100, learn=Ensemble.fit).round(3).to_dict())


def boreal(runs, plots=60):
    """The real plots are the population, and table.yaml's model learns from each sample."""
    from commands import REFERENCE

    import lightning_bio as lb
    from lightning_bio.inputs.features import steady_features
    from lightning_bio.inputs.metrics import MetricRecipe

    population = lb.read_plots(REFERENCE / "boreal_plots/plots.csv", "volume")
    x = MetricRecipe().read_for_training(population, steady_features, None).inputs.descriptors
    y, rng, found = population.targets[:, 0], np.random.default_rng(0), []
    for _ in range(runs):
        rows, one = rng.choice(len(y), plots, replace=False), np.zeros(1, int)
        predicted = out_of_fold(Ensemble.fit, x[rows], y[rows], rows)
        mapped = Ensemble.fit(x[rows], y[rows])(x).mean().reshape(1, 1)
        sample = Sample(y[rows], predicted, np.zeros(plots, int), [np.arange(plots)])
        found.append(estimate_areas(Parts(one, one, one + 1, one + len(y), mapped, 1), sample))
    table = pd.concat(found)
    covered = ((table["lower"] <= y.mean()) & (y.mean() <= table["upper"])).mean()
    se, field = table[["se", "field_se"]].mean()
    error = np.sqrt(np.square(table["mean"] - y.mean()).mean())
    print(f"{covered:.1%} covered; se {se:.2f}, true {error:.2f}, of the plots alone {field:.2f}")


def large_map(folder, side, stands=5000):
    """A map of side x side cells, Voronoi stands over it, and 200 plots with a model."""
    import geopandas
    import rasterio
    import shapely

    import lightning_bio as lb

    rng, metres = np.random.default_rng(0), 20 * side
    height = rng.uniform(5, 35, 200)
    plots = pd.DataFrame(rng.uniform(0, metres, (200, 2)), columns=["x", "y"])
    plots.assign(h=height, biomass=10 * height + rng.normal(0, 15, 200)).to_csv(folder / "p.csv")
    lb.fit("table.yaml", folder / "p.csv", data={"features": ["h"]}).save(folder / "model")
    profile = {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1}
    profile |= {"blockxsize": 512, "blockysize": 512, "crs": "EPSG:25829", "dtype": "float32"}
    profile["transform"] = rasterio.Affine(20, 0, 0, 0, -20, metres)
    with rasterio.open(folder / "map.tif", "w", width=side, height=side, count=4, **profile) as tif:
        tif.update_tags(target="biomass")
        for _, window in tif.block_windows():
            values = rng.integers(50, 350, (window.height, window.width))
            tif.write(np.array([values, values - 25, values + 25, values < 60]), window=window)
    box, seeds = shapely.box(0, 0, metres, metres), rng.uniform(0, metres, (stands, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=box))
    frame = geopandas.GeoDataFrame(geometry=shapely.intersection(cells, box), crs="EPSG:25829")
    frame.to_file(folder / "stands.gpkg")


def scale(_):
    from concurrent.futures import ProcessPoolExecutor

    from commands import BIO, run

    for side in (3163, 10_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            with ProcessPoolExecutor(1) as pool:  # or its memory would count as the command's
                pool.submit(large_map, folder, side).result()
            inputs = ["--ckpt_path", folder / "model", "--stands", folder / "stands.gpkg"]
            cost = run(*BIO, "estimate", folder / "map.tif", *inputs, "--out", folder / "t.csv")
            print(f"{side**2:,} cells: {cost.cpu_seconds:.1f} CPU seconds, {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (simulated, ensemble, boreal, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=200)
    args = parser.parse_args()
    parts[args.part](args.runs)
