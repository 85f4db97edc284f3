"""The table of totals, from a population, its field plots, and a model or a regression."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from lightning_bio.errors import BioError, listing
from lightning_bio.estimation.inventory import Method, Sample, estimate_areas
from lightning_bio.estimation.population import COLUMNS, WHOLE, Places, Population
from lightning_bio.evaluation.domain import Domain
from lightning_bio.io.frames import Source
from lightning_bio.models.model import Model
from lightning_bio.plots.covariates import CovariateEncoding, read_covariates
from lightning_bio.plots.outlines import plot_area
from lightning_bio.plots.partition import labelled_only
from lightning_bio.plots.plotset import PlotSet
from lightning_bio.plots.read import as_table
from lightning_bio.plots.sampling import Sampling, SamplingColumns
from lightning_bio.survey.units import TabledStands, TwoPhase
from lightning_bio.workflows.field_plots import field_plots, linear_samples, model_samples

if TYPE_CHECKING:
    from lightning_bio.survey.stands import MappedStands

log = logging.getLogger(__name__)


class Stands(Protocol):
    @property
    def population(self) -> Population: ...

    def place(self, plots: PlotSet) -> Places: ...


@dataclass(frozen=True)
class Fieldwork:
    """The plots, and how to use them."""

    plots: PlotSet | Source | None = None
    columns: SamplingColumns = field(default_factory=SamplingColumns)
    crossval: Path | None = None
    method: Method = "auto"

    @property
    def is_given(self) -> bool:
        """If not, plots that cannot be used cost only the intervals."""
        return self.plots is not None or bool(self.crossval) or self.columns != SamplingColumns()


def map_totals(stands: "MappedStands", model: Model, fieldwork: Fieldwork) -> pd.DataFrame:
    """With the stands' own attributes after the estimates."""
    table = model_totals(stands, model, fieldwork)
    if stands.attributes is None:
        return table
    namesakes = {name: f"input_{name}" for name in stands.attributes if str(name).lower() in table}
    own = stands.attributes.rename(columns=namesakes).reset_index(drop=True)
    areas = np.arange(len(table)) // len(model.targets)
    return table.join(own.reindex(areas, fill_value="").set_axis(table.index))


def model_totals(stands: Stands, model: Model, fieldwork: Fieldwork) -> pd.DataFrame:
    population, tables = stands.population, []
    area = float(np.prod(model.footprint or np.nan))
    try:
        plots = field_plots(model, fieldwork.plots)
        sampling, places = Sampling.of(plots, fieldwork.columns), stands.place(plots)
        samples = model_samples(model, plots, sampling, places, population, fieldwork.crossval)
        for number, sample in enumerate(samples):
            tables.append(_estimates(population, [number], area, sample, fieldwork.method))
    except BioError as error:
        if fieldwork.is_given:
            raise
        tables = [
            population.predictions_only(n, error.problems[0]) for n in range(len(model.targets))
        ]
    return _joined(population, model.targets, tables, model.simulated)


def regression_totals(
    source: Source,
    plots: PlotSet,
    terms: tuple[Sequence[str], Sequence[str]],
    by: str | None,
    two_phase: TwoPhase | None,
    fieldwork: Fieldwork,
) -> pd.DataFrame:
    """`terms` are the predictors, and those of them that are categories."""
    plots, table = labelled_only(plots), as_table(source)
    for name in terms[0]:
        plots.table.require(name, "--predictors")
        table.require(name, "--predictors")
    covariates = read_covariates(plots.table, *terms)
    encoding = CovariateEncoding.fit(covariates, len(plots))
    x, of_units = encoding(covariates, len(plots)), encoding.read(table)
    if np.isnan(x).any():
        gaps = listing(plots.ids[np.isnan(x).any(axis=1)], 5)
        raise BioError(f"{plots.table.path}: these plots lack a predictor; fill it in: {gaps}.")
    if len(plots) <= np.linalg.matrix_rank(x) + 1:
        raise BioError(
            f"{plots.table.path}: the regression has no fewer terms than its {plots.count}."
        )
    if unknown := encoding.unknown(of_units):
        log.warning("No plot has %s, so such rows count as not mapped.", listing(unknown))
    units = encoding(of_units, len(table))
    flagged = Domain.of(x).excludes(units)
    stands = TabledStands.read(table, units, flagged, by, two_phase)
    population, sampling = stands.population, Sampling.of(plots, fieldwork.columns)
    samples = linear_samples(x, plots, sampling, stands.place(plots), population)
    every = list(range(x.shape[1]))
    tables = [_estimates(population, every, plot_area(plots), s, fieldwork.method) for s in samples]
    return _joined(population, plots.columns.targets, tables, plots.simulated)


def _estimates(
    population: Population, columns: list[int], plot_area: float, sample: Sample, method: Method
) -> pd.DataFrame:
    if not len(sample.measured):
        raise BioError("a target has no measurement in any of the plots: give --plots that have.")
    parts = population.parts(columns, plot_area)
    return estimate_areas(parts, sample, method, population.first_phase_of(columns))


def _joined(
    population: Population, targets: Sequence[str], tables: list[pd.DataFrame], simulated: bool
) -> pd.DataFrame:
    """An area's rows together. It says what the table lacks."""
    table = pd.concat(map(population.totals, targets, tables))[list(COLUMNS)]
    table = table.sort_index(kind="stable").reset_index(drop=True)
    if len(partly := table["id"][table["mapped_share"] < WHOLE].unique()):
        log.warning("Not wholly mapped, so without a total: %s.", listing(partly))
    causes = table["note"].str.extract("(No interval: .*)")[0]
    for cause, ids in table["id"].groupby(causes):
        log.warning("%s This concerns %s.", cause, listing(ids.unique(), 5))
    for row in table[(table["level"] == "all") & table["se"].notna()].itertuples():
        log.info(
            "%s of the whole area: %.4g, with a 95%% interval of %.4g to %.4g (%s, %d plots)",
            *(row.variable, row.mean, row.lower, row.upper, row.method, row.plots),
        )
    return table.assign(simulated="yes") if simulated else table
