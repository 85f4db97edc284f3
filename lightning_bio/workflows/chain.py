"""From a folder of scenes to one manifest of plot surfaces, skipping what is done."""

import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd
from lightning.pytorch import seed_everything

from lightning_bio.data.scenes import SceneDataModule
from lightning_bio.errors import BioError, raise_problems
from lightning_bio.io.files import check_output
from lightning_bio.io.manifest import MANIFEST
from lightning_bio.io.plot_shapes import POLYGONS
from lightning_bio.io.scene import IMAGES, MODEL
from lightning_bio.io.table import WORKBOOKS, read_table, write_table
from lightning_bio.tasks.neff import NeFFTask
from lightning_bio.training.settings import Settings
from lightning_bio.workflows.extract import extract
from lightning_bio.workflows.fit_field import fit_field
from lightning_bio.workflows.poses import poses

log = logging.getLogger(__name__)


def chain(
    model: NeFFTask, data: SceneDataModule, out: str | Path, settings: Settings | None = None
) -> Path:
    """Pose, fit and extract each scene in the folder `data.path`. Returns the manifest.

    A scene is a folder with `images/` and a plots file named `plots`. One that fails does not
    stop the others, and is named at the end.
    """
    out, settings, folder = Path(out), settings or Settings(), data.source()
    scenes = sorted(images.parent for images in folder.glob(f"*/{IMAGES}"))
    if not scenes:
        raise BioError(f"{folder}: no scenes here (folders that hold {IMAGES}/).")
    check_output(out / MANIFEST, [], lambda header: header.startswith("id,scene,"))
    tables, problems = [], []
    for scene in scenes:
        result = out / scene.name
        try:
            if (result / MANIFEST).is_file():
                log.info("%s is done already.", scene.name)
            else:
                _process(
                    model, replace(data, path=scene, plots=_plots_file(scene)), settings, result
                )
            tables.append(read_table(result / MANIFEST).cells.assign(scene=scene.name))
        except BioError as error:
            problems.append(f"{scene.name}: {error}")
    raise_problems(problems)
    table = pd.concat(tables, ignore_index=True).fillna("")
    table["path"] = table["scene"] + "/" + table["path"]
    if table["id"].duplicated().any():  # the same plots, flown on several dates
        table = table.assign(
            plot=table.get("plot", table["id"]), id=table["scene"] + "/" + table["id"]
        )
    write_table(out / MANIFEST, table[["id", "scene", *table.columns.drop(["id", "scene"])]])
    log.info("Wrote a manifest of %d plots: %s", len(table), out / MANIFEST)
    return out / MANIFEST


def _process(model: NeFFTask, data: SceneDataModule, settings: Settings, result: Path) -> None:
    scene = data.source()
    if not (scene / MODEL).exists():
        poses(scene / IMAGES, scene)
    seed_everything(settings.seed, verbose=False)
    run = fit_field(model.fresh(), data, settings, result / "run")
    extract(run.best, result, Path(str(data.plots)), 2 * model.hparams["cells"])


def _plots_file(scene: Path) -> Path:
    found = [
        f for f in scene.glob("plots.*") if f.suffix.lower() in (".csv", *WORKBOOKS, *POLYGONS)
    ]
    if len(found) != 1:
        raise BioError("it needs one plots file, such as plots.csv or plots.gpkg.")
    return found[0]
