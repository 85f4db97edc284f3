"""Camera poses in metres from drone photographs."""

import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.site import Plane
from lightning_bio.io.files import writing
from lightning_bio.io.outputs import check_output
from lightning_bio.io.photos import find_photos, read_gps
from lightning_bio.io.scratch import scratch
from lightning_bio.photos.georeferencing import by_distance, by_gps
from lightning_bio.photos.scene import IMAGES, MODEL, Frame

log = logging.getLogger(__name__)


def poses(
    images: Path,
    out: Path,
    focal: float | None = None,
    distance: tuple[str, str, float] | None = None,
    level: bool = False,
) -> Path:
    """Make a scene, in metres with z up: in UTM by the photographs' GPS, or by a known distance.

    Args:
        images: A folder of overlapping photographs.
        out: The scene's folder. The photographs are copied there, unless they are its `images`.
        focal: The calibrated focal length in pixels, instead of the EXIF value. Heights are off
            by as many percent as it is.
        distance: Two photographs and the metres between where they were taken, such as
            '[a.jpg, b.jpg, 12.5]', instead of the GPS. The ground is then taken to be level.
        level: Take the vertical from the ground, whatever the GPS says.
    """
    from lightning_bio.io.colmap import Model

    images, out = Path(images), Path(out)
    names = [photo.relative_to(images).as_posix() for photo in find_photos(images)]
    in_place = (out / IMAGES).resolve() == images.resolve()
    check_output(out / MODEL)
    if not in_place:
        check_output(out / IMAGES)
    gps = {name: read_gps(images / name) for name in names}
    if distance is None and sum(not np.isnan(place).any() for place in gps.values()) < 3:
        raise BioError(f"{images}: the photographs have no GPS positions: set --distance.")
    if distance and not (distance[2] > 0 and len({*distance[:2]} & {*names}) == 2):
        raise BioError("--distance takes the names of two of the photographs, and then metres.")
    log.info("Posing %d photographs", len(names))
    with tempfile.TemporaryDirectory() as work:
        model = Model.compute(images, names, Path(work), focal, gps=distance is None)
    if unposed := sorted(set(names) - set(model.names)):
        log.warning("%d photographs could not be posed: %s.", len(unposed), listing(unposed))
    ground = Plane.through(model.points, model.centres)
    if distance is None:
        similarity, frame = by_gps(
            model.centres, np.array([gps[n] for n in model.names]), ground, level
        )
    else:
        similarity = by_distance(
            dict(zip(model.names, model.centres, strict=True)), distance, ground
        )
        frame = Frame()
    model.transform(*similarity)
    log.info(
        "The ground is tilted by %.1f degrees.", Plane.through(model.points, model.centres).tilt
    )
    # Half a scene would stand in the way of the same command.
    with writing(out), scratch(out) as new:
        for name in [] if in_place else model.names:
            (new / IMAGES / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(images / name, new / IMAGES / name)
        model.write(new / MODEL)
        frame.write(out)
        (out / MODEL).parent.mkdir(exist_ok=True)
        for part in [MODEL] if in_place else [IMAGES, MODEL]:
            (new / part).replace(out / part)
    log.info("Wrote a scene of %d photographs to %s", len(model.names), out)
    return out
