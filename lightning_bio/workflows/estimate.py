"""Means and totals with their intervals, for stands, groups of stands and the whole area."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from lightning_bio.errors import BioError
from lightning_bio.estimation.inventory import Method
from lightning_bio.io.estimates import write_estimates
from lightning_bio.io.frames import Source
from lightning_bio.io.outputs import Output
from lightning_bio.io.plot_shapes import read_plot_shapes
from lightning_bio.models.model import Model
from lightning_bio.plots.columns import as_names
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.read import read_plots
from lightning_bio.plots.sampling import SamplingColumns
from lightning_bio.survey.units import TabledStands, TwoPhase
from lightning_bio.workflows.load import load
from lightning_bio.workflows.totals import Fieldwork, map_totals, model_totals, regression_totals

if TYPE_CHECKING:
    from lightning_bio.survey.stands import MappedStands

    Plots = Source | PlotSet
else:
    Plots = Source

log = logging.getLogger(__name__)

_MAPS = (".tif", ".tiff")


def estimate(
    population: Source,
    ckpt_path: Model | str | Path | None = None,
    out: str | Path | None = None,
    *,
    stands: Source | None = None,
    by: str | None = None,
    id: str | None = None,
    plots: Plots | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    weights: str | None = None,
    method: Method = "auto",
    crossval: str | Path | None = None,
    predictors: str | list[str] | None = None,
    categorical: str | list[str] | None = None,
    target: str | list[str] | None = None,
    two_phase: bool = False,
    boundary_weights: str | None = None,
    trust: str | list[str] | None = None,
) -> pd.DataFrame:
    """A row for each stand, each group and the whole area, and for each target.

    Args:
        population: A GeoTIFF of `bio map`; or a table with a row for each unit, such as a cell.
        ckpt_path: A run directory, a checkpoint or a saved model; in Python also a `Model`.
        out: A .csv, .xlsx or .gpkg file.
        stands: For a map: polygons, in a GIS file or a GeoDataFrame.
        by: A column of the stands or of the table. Each of its values gets a row.
        id: The column of the stands' ids, if it has no usual name such as `id` or `stand`.
        plots: The field plots. By default those that the model names; with `predictors`, the
            table's rows that have a measurement.
        cluster: The plots' column of clusters. By default `cluster`, or else their groups.
        strata: The plots' column of sampling strata. By default `stratum`, if there are weights.
        weights: The plots' column of the area that each stands for. By default `sampling_weight`.
        method: `auto` is model-assisted from 15 plots or clusters in an area. Plots that were
            placed by judgement need `model-based`.
        crossval: For a network: a run of `bio crossval` with its config and its plots.
        predictors: In place of a model: the table's columns for a linear regression.
        categorical: Predictors whose numbers are codes for categories.
        target: With `predictors`: the measured column, or several. By default `biomass`.
        two_phase: The table is itself a sample of the area, from which the plots were drawn.
        boundary_weights: With `two_phase`: the table's column of each point's share of forest.
        trust: Classes from outside lightning_bio that the model may import, such as its encoder.
    """
    is_map = isinstance(population, str | Path) and Path(population).suffix.lower() in _MAPS
    if (ckpt_path is None) == (predictors is None):
        raise BioError("give either --ckpt_path or, for a linear regression, --predictors.")
    _needs(is_map, "a map; with a table, use --by", stands=stands)
    _needs(stands is not None, "--stands", id=id)
    _needs(not is_map, "a table", predictors=predictors, two_phase=two_phase or None)
    _needs(two_phase, "--two_phase", boundary_weights=boundary_weights)
    _needs(predictors is not None, "--predictors", target=target, categorical=categorical)
    _needs(ckpt_path is not None, "--ckpt_path", crossval=crossval)
    output = None if out is None else Output(Path(out).expanduser(), "estimate")
    if output:
        output.check(Path(s) for s in (population, stands, plots) if isinstance(s, str | Path))
    run = None if crossval is None else Path(crossval).expanduser()
    fieldwork = Fieldwork(plots, SamplingColumns(cluster, strata, weights), run, method)
    first_phase = TwoPhase(cluster, boundary_weights) if two_phase else None
    mapped = None
    if ckpt_path is None:
        source = population if plots is None else plots
        if not isinstance(source, PlotSet):
            source = read_plots(source, target or "biomass")
        terms = as_names(predictors), as_names(categorical)
        table = regression_totals(population, source, terms, by, first_phase, fieldwork)
    else:
        model = ckpt_path if isinstance(ckpt_path, Model) else load(ckpt_path, trust or ())
        if isinstance(population, str | Path) and is_map:
            mapped = _read_map(Path(population).expanduser(), model, stands, by, id)
            table = map_totals(mapped, model, fieldwork)
        else:
            units = model.read(population)
            found = model.estimate(units.inputs, units.covariates)
            rows = TabledStands.read(
                units.table, found.prediction, found.outside_training, by, first_phase
            )
            table = model_totals(rows, model, fieldwork)
    if output:
        is_gis = output.path.suffix.lower() == ".gpkg"
        outlines, crs = (mapped.outlines(), mapped.crs) if mapped and is_gis else (None, None)
        write_estimates(output, table, outlines, crs)
        log.info("Estimates: %s", output.path)
    return table


def _needs(is_given: bool, what: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and not is_given:
            raise BioError(f"--{name} needs {what}.")


def _read_map(
    tif: Path, model: Model, stands: Source | None, by: str | None, id: str | None
) -> "MappedStands":
    from lightning_bio.survey.stands import MappedStands, check_map, map_frame  # the geo extra

    check_map(tif, model)
    shapes = None if stands is None else read_plot_shapes(stands, map_frame(tif), id=id)
    return MappedStands.read(tif, shapes, by)
