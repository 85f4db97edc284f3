"""Camera poses in metres from drone photographs."""

import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.spatial.transform import Rotation

from lightning_bio.errors import BioError, listing
from lightning_bio.geometry.cloud import Floats
from lightning_bio.geometry.site import Plane
from lightning_bio.io.files import writing
from lightning_bio.io.outputs import check_output
from lightning_bio.io.photos import find_photos, read_gps, to_utm
from lightning_bio.io.scene import IMAGES, MODEL, Frame
from lightning_bio.io.scratch import scratch

log = logging.getLogger(__name__)

Similarity = tuple[float, Floats, Floats]  # scale, rotation, shift

_SURE_TILT = 2.0  # degrees: GPS that fixes the vertical less well gives way to the ground
_SURE_SCALE = 0.1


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


def by_gps(
    centres: Floats, gps: Floats, ground: Plane, level: bool = False
) -> tuple[Similarity, Frame]:
    """Fit the cameras to their GPS positions, about an origin near them."""
    known = ~np.isnan(gps).any(axis=1)
    if known.sum() < 3:
        raise BioError("fewer than 3 posed photographs have GPS positions: set --distance.")
    positions, crs = to_utm(gps[known])
    origin = np.median(positions, axis=0).round()
    source, target = centres[known], positions - origin
    agreeing = _agreeing(source, target)
    source, target = source[agreeing], target[agreeing]
    for _ in range(2):  # the second time without the fixes that jumped
        errors = np.linalg.norm(_moved(source, _fit(source, target)) - target, axis=1)
        kept = errors <= 4 * np.median(errors) + 1e-6
        source, target = source[kept], target[kept]
    residual = float(np.sqrt(np.mean(errors[kept] ** 2)))
    log.info("GPS residual: %.2f m (RMS over %d photographs), in %s.", residual, len(source), crs)
    length, breadth, _ = np.linalg.svd(target - target.mean(axis=0), compute_uv=False)
    if residual >= _SURE_SCALE * length:
        raise BioError(
            "the GPS is too poor for so small a flight to give its scale: set --distance."
        )
    # GPS altitude drifts, so more photographs do not average its error away.
    doubt = np.degrees(np.arctan2(residual * len(source) ** 0.5, breadth))
    tilt = Plane(ground.point, _fit(source, target)[1] @ ground.normal).tilt
    if doubt > _SURE_TILT and tilt < 3 * doubt and not level:
        log.warning(
            "The GPS fixes the vertical only to %.0f degrees, so the ground is levelled.", doubt
        )
        level = True
    frame = Frame(crs, tuple(origin.tolist()))
    return _fit(source, target, ground.normal if level else None), frame


def _agreeing(centres: Floats, positions: Floats) -> np.typing.NDArray[np.bool_]:
    """The fixes whose distances to most others fit the model's. Stale ones may be far away."""
    in_model, by_fixes = pdist(centres), pdist(positions)
    scale = np.median(by_fixes / np.maximum(in_model, 1e-12))
    errors = np.median(squareform(np.abs(by_fixes - scale * in_model)), axis=1)
    # Smaller jumps are for the fit to find: these are the ones that would drag it along.
    return np.asarray(errors <= max(4 * np.median(errors), scale * np.median(in_model)))


def by_distance(
    centres: dict[str, Floats], distance: tuple[str, str, float], ground: Plane
) -> Similarity:
    first, second, metres = distance
    if not {first, second} <= centres.keys():
        raise BioError(f"{first} and {second} were not both posed: choose others for --distance.")
    scale = metres / float(np.linalg.norm(centres[first] - centres[second]))
    rotation = Rotation.align_vectors([0, 0, 1], ground.normal)[0].as_matrix()
    return scale, rotation, -scale * rotation @ ground.point


def _fit(source: Floats, target: Floats, up: Floats | None = None) -> Similarity:
    """Least squares; with `up`, that direction becomes z exactly."""
    a, b = source - source.mean(axis=0), target - target.mean(axis=0)
    if up is None:
        rotation = Rotation.align_vectors(b, a)[0].as_matrix()
    else:
        weights = np.append(np.inf, np.ones(len(a)))
        rotation = Rotation.align_vectors([[0, 0, 1], *b], [up, *a], weights)[0].as_matrix()
    scale = float(np.vdot(a @ rotation.T, b) / np.vdot(a, a))
    return scale, rotation, target.mean(axis=0) - scale * rotation @ source.mean(axis=0)


def _moved(xyz: Floats, similarity: Similarity) -> Floats:
    scale, rotation, shift = similarity
    return scale * xyz @ rotation.T + shift
