"""Numbers and categories that a model reads beside the LiDAR: species, age, variety, date."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.numbers import is_missing
from lightning_bio.io.table import Table, spelling
from lightning_bio.plots.columns import category

# Each is (N,): floats with NaN where missing, or text with "" where missing.
Covariates = Mapping[str, NDArray[Any]]

_MOST_CATEGORIES = 500


def read_covariates(table: Table, names: Sequence[str], categorical: Collection[str]) -> Covariates:
    """A column of numbers is numeric, unless it is named as `categorical`. Text is a category."""
    coded = set(map(spelling, categorical))
    return {name: _read(table, name, spelling(name) in coded) for name in names}


def _read(table: Table, name: str, categorical: bool) -> NDArray[Any]:
    column = table.require(name, "--data.covariates")
    if not categorical:
        values, unread = table.numbers(column)
        if not unread:
            return values
        if len(unread) < np.isfinite(values).sum():
            row, cause = next(iter(unread.items()))
            raise BioError(
                f"{table.place(row, column)}: {cause} Correct it or, if the column holds "
                "categories, name it in --data.categorical."
            )
    kinds = [category(cell) for cell in table.text(column)]
    # Among categories, None is a treatment or an understorey.
    return np.array(["" if is_missing(kind) and kind != "none" else kind for kind in kinds])


@dataclass(frozen=True)
class CovariateEncoding:
    """Covariates as columns of numbers: standardised, or an indicator for each category.

    A missing value and a category that no training plot had both count as the training average.
    """

    names: list[str]
    categories: list[list[str] | None]  # None for a numeric covariate
    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, covariates: Covariates, count: int) -> Self:
        categories = [_categories(name, values) for name, values in covariates.items()]
        raw = _columns(list(covariates.values()), categories, count)
        known = np.maximum(np.isfinite(raw).sum(axis=0), 1)
        means = np.nansum(raw, axis=0) / known
        deviations = np.sqrt(np.nansum(np.square(raw - means), axis=0) / known)
        # Indicators keep their scale, or a rare category would outweigh all else.
        numeric = [kinds is None for kinds in categories for _ in range(len(kinds) if kinds else 1)]
        scales = np.where(np.array(numeric, bool) & (deviations > 0), deviations, 1)
        return cls(list(covariates), categories, means, scales)

    @property
    def columns(self) -> list[str]:
        columns = []
        for name, kinds in zip(self.names, self.categories, strict=True):
            columns += [f"{name} is {kind}" for kind in kinds] if kinds else [name]
        return columns

    @property
    def categorical(self) -> list[str]:
        return [name for name, kinds in zip(self.names, self.categories, strict=True) if kinds]

    def matches(self, covariates: Covariates) -> bool:
        """Whether these are the covariates that it was fitted to, by name and by kind."""
        text = [name for name, values in covariates.items() if values.dtype.kind == "U"]
        return list(covariates) == self.names and text == self.categorical

    def read(self, table: Table) -> Covariates:
        """The same covariates of other plots, each of the kind that it was in training."""
        covariates = read_covariates(table, self.names, self.categorical)
        for name, values in covariates.items():
            if values.dtype.kind == "U" and name not in self.categorical:
                raise BioError(f"{table.path}: {name} holds text, but held numbers in training.")
        return covariates

    def __call__(self, covariates: Covariates, count: int) -> Floats:
        """(count, K) with NaN where a value is missing or its category is unknown."""
        raw = _columns([covariates[name] for name in self.names], self.categories, count)
        return (raw - self.means) / self.deviations

    def unknown(self, covariates: Covariates) -> list[str]:
        """Each category that no training plot had."""
        return [
            f"{name} '{kind}'"
            for name, kinds in zip(self.names, self.categories, strict=True)
            for kind in (np.setdiff1d(covariates[name], [*kinds, ""]) if kinds else ())
        ]


def _categories(name: str, values: NDArray[Any]) -> list[str] | None:
    if values.dtype.kind != "U":
        if np.isnan(values).all():
            raise BioError(
                f"{name} is missing in every training plot: drop it from --data.covariates."
            )
        return None
    kinds = sorted(set(values.tolist()) - {""})
    if not 0 < len(kinds) <= _MOST_CATEGORIES:
        raise BioError(
            f"the covariate {name} has {len(kinds):,} categories ({listing(kinds, 3)}), but needs "
            f"from 1 to {_MOST_CATEGORIES}: drop it from --data.covariates."
        )
    return kinds


def _columns(
    covariates: Sequence[NDArray[Any]], categories: Sequence[list[str] | None], count: int
) -> Floats:
    columns = [np.empty((count, 0))]
    for values, kinds in zip(covariates, categories, strict=True):
        if kinds is None:
            columns.append(values[:, None])
        else:
            matches = values[:, None] == np.array(kinds)
            columns.append(np.where(matches.any(axis=1, keepdims=True), matches, np.nan))
    return np.hstack(columns)
