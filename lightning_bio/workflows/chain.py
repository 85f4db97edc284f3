"""From a folder of scenes to one manifest of plot surfaces, skipping what is done."""

import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd

from lightning_bio.data.scenes import SceneDataModule
from lightning_bio.errors import BioError, raise_problems
from lightning_bio.io.files import short_hash, write_text
from lightning_bio.io.manifest import MANIFEST
from lightning_bio.io.outputs import Output
from lightning_bio.io.plot_shapes import POLYGONS, Target, read_plot_shapes
from lightning_bio.io.scene import IMAGES, MODEL, Frame
from lightning_bio.io.table import WORKBOOKS, read_table, spelling
from lightning_bio.tasks.neff import NeFFTask
from lightning_bio.training.launch import external_launch
from lightning_bio.training.settings import Settings
from lightning_bio.workflows.extract import extract
from lightning_bio.workflows.fit_field import fit_field
from lightning_bio.workflows.poses import poses
from lightning_bio.workflows.shards import Shard

log = logging.getLogger(__name__)


def chain(
    model: NeFFTask,
    data: SceneDataModule,
    out: str | Path,
    settings: Settings | None = None,
    shard: str | None = None,
) -> Path:
    """Pose, fit and extract each scene in the folder `data.path`. Returns the manifest.

    A scene is a folder with `images/` and a plots file named `plots`, unless `data.plots` serves
    all. One that fails is left out of the manifest, and named in an error at the end. With a
    `shard` such as `3/10` it does that share of them, and the last shard to finish lists them all.
    """
    out, folder, share = Path(out), data.source(), Shard.parse(shard)
    settings = settings or Settings()
    if external_launch() or settings.trainer.get("devices", 1) != 1:
        raise BioError("a chain fits each scene on one device: share the scenes with --shard.")
    scenes = sorted(images.parent for images in folder.glob(f"*/{IMAGES}"))
    if not scenes:
        raise BioError(f"{folder}: no scenes here (folders that hold {IMAGES}/).")
    manifest = Output(out / MANIFEST, "chain")
    manifest.check()
    tables, problems = {}, []

    def attempt(scene: Path) -> None:
        try:
            one = replace(data, path=scene, plots=data.plots or _plots_file(scene))
            tables[scene] = _scene_plots(model, one, settings, out / scene.name)
        except BioError as error:
            problems.append(f"{scene.name}: {error}")

    for scene in share.of(scenes):
        attempt(scene)
    others = [scene for scene in scenes if scene not in share.of(scenes)]
    missing = sum(not (out / scene.name / MANIFEST).is_file() for scene in others)
    if not share.waits_for(missing, "scenes"):
        for scene in others:
            attempt(scene)
        if tables:
            manifest.write_table(_merged([tables[s] for s in scenes if s in tables]))
            log.info("Wrote a manifest of %d scenes' plots: %s", len(tables), out / MANIFEST)
    raise_problems(problems)
    return out / MANIFEST


def _scene_plots(
    model: NeFFTask, data: SceneDataModule, settings: Settings, result: Path
) -> pd.DataFrame:
    """The scene's rows of the manifest. Measurements are read anew, as they come after flights."""
    scene, plots = data.source(), Path(str(data.plots))
    if not (scene / MODEL).exists():
        _pose(scene)
    frame = Frame.read(scene) or Frame()
    shapes, table = read_plot_shapes(plots, Target(frame.crs))
    outlines = sorted(
        zip(table.text("id"), (s.corners.round(3).tolist() for s in shapes), strict=True)
    )
    files = sorted(
        (f.name, f.stat().st_size) for part in (IMAGES, MODEL) for f in (scene / part).iterdir()
    )
    config = (
        model.describe(),
        replace(data, path=None, plots=None),
        settings.trainer.get("max_steps"),
    )
    recipe, record = short_hash((outlines, files, config)), result / "recipe.txt"
    if (result / "run").exists() and record.is_file() and record.read_text() != recipe:
        raise BioError(
            f"its plots, photographs or settings have changed: delete {result} to redo it."
        )
    if (result / MANIFEST).is_file():
        log.info("%s is done already.", scene.name)
    else:
        write_text(record, recipe)
        run = fit_field(model.fresh(), data, settings, result / "run")
        extract(run.best, result, plots, 2 * model.hparams["cells"])
    made = read_table(result / MANIFEST).cells.set_index("id").filter(["path", "simulated"])
    rows = table.plain().drop(columns=made.columns, errors="ignore").join(made, on="id")
    return rows.assign(path=f"{scene.name}/" + rows["path"], flight=scene.name)


def _pose(scene: Path) -> None:
    if any((scene / MODEL).parent.glob("images.*")):
        raise BioError(f"move its COLMAP model into {scene / MODEL}.")
    try:
        poses(scene / IMAGES, scene)
    except BioError as error:
        raise BioError(f"{error} Run: bio poses {scene / IMAGES} --out {scene} ...") from error


def _merged(tables: list[pd.DataFrame]) -> pd.DataFrame:
    names = {spelling(name): name for table in tables[::-1] for name in table.columns}
    alike = [table.rename(columns=lambda name: names[spelling(name)]) for table in tables]
    table = pd.concat(alike, ignore_index=True)
    if table["id"].duplicated().any() or "plot" in names:  # the same plots, on several dates
        plot = names.get("plot", "plot")
        table[plot] = table[plot].fillna(table["id"]) if plot in table else table["id"]
    if table["id"].duplicated().any():
        table["id"] = table["flight"] + "/" + table["id"]
    return table[["id", "flight", *table.columns.drop(["id", "flight"])]].fillna("")


def _plots_file(scene: Path) -> Path:
    found = [
        f for f in scene.glob("plots.*") if f.suffix.lower() in (".csv", *WORKBOOKS, *POLYGONS)
    ]
    if len(found) != 1:
        raise BioError("it needs one plots file, such as plots.csv or plots.gpkg.")
    return found[0]
