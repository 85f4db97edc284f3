"""From a folder of scenes to one manifest of plot surfaces, skipping what is done."""

import json
import logging
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd
from lightning.pytorch import seed_everything

from lightning_bio.data.scenes import SceneDataModule
from lightning_bio.errors import BioError, listing, raise_problems
from lightning_bio.io.files import digest, reading, short_hash, visible_files, write_text
from lightning_bio.io.manifest import MANIFEST
from lightning_bio.io.outputs import Output
from lightning_bio.io.plot_shapes import POLYGONS, Target, read_plot_shapes
from lightning_bio.io.table import WORKBOOKS, read_table, spelling
from lightning_bio.nn.teacher import Teacher
from lightning_bio.photos.scene import IMAGES, MODEL, Frame
from lightning_bio.runs.directory import Run
from lightning_bio.runs.shards import Shard
from lightning_bio.tasks.neff import NeFFTask
from lightning_bio.training.launch import external_launch
from lightning_bio.training.settings import Settings
from lightning_bio.training.trainer import build_trainer, quiet_lightning
from lightning_bio.workflows.extract import extract
from lightning_bio.workflows.fit_field import fit_field
from lightning_bio.workflows.poses import poses

log = logging.getLogger(__name__)

_FAILURE = "failure.txt"
_SOURCES = "sources.json"
# Arguments of the Trainer that a surface does not depend on.
_MAY_CHANGE = ("accelerator", "devices", "enable_progress_bar", "log_every_n_steps", "logger")


@quiet_lightning()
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
    if external_launch() or build_trainer(model, settings, out).world_size > 1:
        raise BioError("a chain fits each scene on one device: share the scenes with --shard.")
    scenes = sorted(images.parent for images in folder.glob(f"*/{IMAGES}"))
    if not scenes:
        raise BioError(f"{folder}: no scenes here (folders that hold {IMAGES}/).")
    manifest = Output(out / MANIFEST, "chain")
    manifest.check()
    teacher = Teacher(data.teacher, model.input_spec).identity
    tables, problems = {}, []

    def attempt(scene: Path) -> None:
        result = out / scene.name
        (result / _FAILURE).unlink(missing_ok=True)
        try:
            one = replace(data, path=scene, plots=data.plots or _plots_file(scene))
            tables[scene] = _scene_plots(model, one, settings, result, teacher)
        except BioError as error:
            problems.append(f"{scene.name}: {error}")
            if shard:  # so that the other shards do not wait for it
                write_text(result / _FAILURE, problems[-1])

    for scene in share.of(scenes):
        attempt(scene)
    others = [scene for scene in scenes if scene not in share.of(scenes)]
    failed = [scene for scene in others if (out / scene.name / _FAILURE).is_file()]
    others = [scene for scene in others if scene not in failed]
    missing = sum(not (out / scene.name / MANIFEST).is_file() for scene in others)
    if not share.waits_for(missing, "scenes"):
        problems += [(out / scene.name / _FAILURE).read_text("utf-8") for scene in failed]
        for scene in others:
            attempt(scene)
        if tables:
            manifest.write_table(_merged([tables[s] for s in scenes if s in tables]))
            log.info("Wrote a manifest of %d scenes' plots: %s", len(tables), out / MANIFEST)
    raise_problems(problems)
    return out / MANIFEST


def _scene_plots(
    model: NeFFTask, data: SceneDataModule, settings: Settings, result: Path, teacher: str
) -> pd.DataFrame:
    """The scene's rows of the manifest. Measurements are read anew, as they come after flights."""
    scene, plots = data.source(), Path(str(data.plots))
    if not (scene / MODEL).exists():
        _pose(scene)
    frame = Frame.read(scene) or Frame()
    shapes, table = read_plot_shapes(plots, Target(frame.crs))
    outlines = ([ring.round(3).tolist() for ring in shape.outline] for shape in shapes)
    sources = {
        "plots": sorted(zip(table.text("id"), outlines, strict=True)),
        "photographs": _contents(scene / IMAGES),
        "poses": (_contents(scene / MODEL), asdict(frame)),
        "teacher": teacher,
        "settings": _relevant_config(model, data, settings),
    }
    digests = {name: short_hash(source) for name, source in sources.items()}
    recorded = _is_recorded(result, digests)
    if recorded and _is_whole(result):
        log.info("%s is done already.", scene.name)
    else:
        run = Run(result / "run")
        if not (recorded and run.finished):
            seed_everything(settings.seed, verbose=False)
            fit_field(model.fresh(), data, settings, run.path)  # refuses a run of other inputs
        (result / MANIFEST).unlink(missing_ok=True)
        write_text(result / _SOURCES, json.dumps(digests, indent=2) + "\n")
        device = build_trainer(model, settings, result).strategy.root_device
        extract(run.best, result, plots, 2 * model.hparams["cells"], str(device))
    made = read_table(result / MANIFEST).cells.set_index("id").filter(["path", "simulated"])
    rows = table.plain().drop(columns=made.columns, errors="ignore").join(made, on="id")
    return rows.assign(path=f"{scene.name}/" + rows["path"], flight=scene.name)


def _contents(folder: Path) -> list[tuple[str, str]]:
    """By content, since a copy has new dates and an edited file may keep its size."""
    files = visible_files(folder)
    return [(file.relative_to(folder).as_posix(), digest(file.read_bytes())) for file in files]


def _relevant_config(model: NeFFTask, data: SceneDataModule, settings: Settings) -> str:
    config = settings.config(model, replace(data, path=None, plots=None, teacher=""))
    trainer = {k: v for k, v in config["trainer"].items() if v is not None and k not in _MAY_CHANGE}
    return json.dumps(config | {"trainer": trainer, "wandb": None}, sort_keys=True)


def _is_recorded(result: Path, digests: dict[str, str]) -> bool:
    """Whether the result says what it was made from. If that was something else, it is refused."""
    record = result / _SOURCES
    if not (record.is_file() and ((result / "run").exists() or (result / MANIFEST).exists())):
        return False
    with reading(record):
        before = json.loads(record.read_bytes())
    if changed := [name for name in digests if before.get(name) != digests[name]]:
        remedy = f"delete {result} to redo it"
        if "photographs" in changed:
            remedy += f", and the scene's {MODEL} to pose it again"
        raise BioError(f"its inputs ({listing(changed)}) have changed: {remedy}.")
    return True


def _is_whole(result: Path) -> bool:
    manifest = result / MANIFEST
    return manifest.is_file() and all(
        (result / path).is_file() for path in read_table(manifest).text("path")
    )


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
