"""A drone's photographs of simulated plants, with their true poses."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from lightning_bio.geometry.cameras import Cameras
from lightning_bio.geometry.cloud import Floats
from lightning_bio.io.files import write_text
from lightning_bio.photos.scene import IMAGES, MODEL, Frame
from lightning_bio.simulation.organs import Organs
from lightning_bio.simulation.rays import cast

_COLOURS = np.array([[0.5, 0.38, 0.27], [0.42, 0.3, 0.16], [0.2, 0.5, 0.14], [0.9, 0.9, 0.8]])
_SUN = np.array([0.3, 0.2, 0.93])
_HEIGHT, _SPACING, _FOCAL_PER_WIDTH = 6.0, 1.9, 0.85
_SUPERSAMPLING = 2


def fly(half: Floats, width: int, rng: np.random.Generator) -> Cameras:
    """A lawnmower path over a field of these half-sizes, looking down, a little unsteadily."""
    lines = [np.linspace(-h, h, max(3, round(2 * h / _SPACING) + 1)) for h in half]
    xy = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
    centres = np.column_stack([xy, np.full(len(xy), _HEIGHT)]) + rng.normal(0, 0.15, (len(xy), 3))
    wobble = Rotation.from_rotvec(rng.normal(0, 0.04, (len(xy), 3))).as_matrix()
    focals = np.full(len(xy), _FOCAL_PER_WIDTH * width)
    return Cameras(wobble @ np.diag([1, -1, -1]), centres, focals, width, width * 3 // 4)


def photograph(organs: Organs, cameras: Cameras, view: int, seed: int) -> Image.Image:
    """Matt surfaces in sunlight, darker within the canopy, at this photograph's own exposure."""
    fine = Cameras(
        cameras.rotations,
        cameras.centres,
        *(_SUPERSAMPLING * size for size in (cameras.focals, cameras.width, cameras.height)),  # type: ignore[arg-type]
    )
    middles, _ = fine.project(view, organs.centres)
    tips, _ = fine.project(view, organs.centres[:, None] + organs.axes)
    radius = 1.3 * np.linalg.norm(tips - middles[:, None], axis=1) + 1
    low, high = ((middles + sign * radius)[:, ::-1] for sign in (-1, 1))
    xyz, hit = cast(organs, fine.centres[view], fine.directions(view, fine.pixels()), low, high)

    texture = np.random.default_rng(seed)
    normals = organs.axes[:, 2] / np.linalg.norm(organs.axes[:, 2], axis=1, keepdims=True)
    light = (0.45 + 0.55 * np.abs(normals @ _SUN)) * texture.uniform(0.7, 1.3, len(normals))
    depth = organs.centres[:, 2] / organs.centres[:, 2].max()
    colours = np.vstack(
        [_COLOURS[organs.tissue] * (light * (0.6 + 0.4 * depth))[:, None], _COLOURS[0]]
    )
    pixels, soil, grain = colours[hit], hit < 0, texture.normal(0, 0.13, (256, 256))
    mottle = sum(
        map_coordinates(grain, xyz[soil, :2].T / size % 255, order=1) for size in (0.04, 0.23)
    )
    pixels[soil] *= 1 + np.asarray(mottle)[:, None]
    exposure = np.random.default_rng([seed, view]).uniform(0.9, 1.1)
    return Image.fromarray((255 * (exposure * pixels).clip(0, 1)).astype(np.uint8)).reduce(
        _SUPERSAMPLING
    )


def write_scene(folder: Path, organs: Organs, half: Floats, width: int, seed: int) -> None:
    """Its sparse points lie on the ground only, as nearly all of a real flight's do."""
    rng = np.random.default_rng(seed)
    cameras = fly(half, width, rng)
    (folder / IMAGES).mkdir(parents=True)
    poses = []
    for view in range(len(cameras)):
        photograph(organs, cameras, view, seed).save(folder / IMAGES / f"{view:03}.jpg", quality=92)
        x, y, z, w = Rotation.from_matrix(cameras.rotations[view]).as_quat()
        pose = " ".join(map(str, [w, x, y, z, *(-cameras.rotations[view] @ cameras.centres[view])]))
        poses.append(f"{view + 1} {pose} 1 {view:03}.jpg\n\n")
    ground = np.column_stack([rng.uniform(-half, half, (1000, 2)), rng.normal(0, 0.005, 1000)])
    points = [f"{n} {x} {y} {z} 128 96 64 0.5\n" for n, (x, y, z) in enumerate(ground, start=1)]
    lens = f"{cameras.width} {cameras.height} {cameras.focals[0]} {width / 2} {cameras.height / 2}"
    write_text(folder / MODEL / "cameras.txt", f"1 SIMPLE_PINHOLE {lens}\n")
    write_text(folder / MODEL / "images.txt", "".join(poses))
    write_text(folder / MODEL / "points3D.txt", "".join(points))
    Frame().write(folder)
