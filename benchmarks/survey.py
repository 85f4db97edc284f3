"""Metrics in 20 m cells and height normalisation of 10 million points, beside lidR.

Each side is one process with the same threads, reading included. The speed-ups count our
start-up but not R's. The inputs are lidR's own samples, Megaplot and Topography, repeated side by
side; without BIO_REFERENCE_DATA they are simulated. lidR comes from --rscript, or else from
conda-forge's r-lidr, which micromamba installs into the temporary folder.

`--map` instead times `bio map` on 10 and on 100 million points.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from commands import BIO, REFERENCE, run

LIDR = {
    "metrics": """las <- readLAS(path, select = "xyzi")
        pixel_metrics(las, ~c(stdmetrics_z(Z), stdmetrics_i(Intensity)), 20)""",
    "normalise": 'normalize_height(readLAS(path, select = "xyzc"), tin())',
}
TIMED_R = """suppressMessages(library(lidR)); options(lidR.progress = FALSE)
    set_lidr_threads({threads}); data.table::setDTthreads({threads}); path <- "{path}"
    cat("\\n", system.time({{ {work} }})[["elapsed"]])"""
NORMALISE = """import sys, numpy
from lightning_bio.survey.tiles import Survey
from lightning_bio.survey.heights import Heights
heights = Heights(Survey.open(sys.argv[1:]))
boxes = numpy.array([block.box for block in heights.blocks(20)[1]])
print(max(top for _, top in heights.each(lambda _, c, __: c.xyz[:, 2].max(initial=0), boxes, ())))
"""
SAMPLES = {"metrics": "Megaplot.laz", "normalise": "Topography.laz"}


def sample(job, scratch):
    if (real := REFERENCE / "formats/lidr" / SAMPLES[job]).is_file():
        return real
    print(f"{job}: simulated, as BIO_REFERENCE_DATA has no {SAMPLES[job]}", file=sys.stderr)
    if not (scratch / "forest").exists():
        run(*BIO, "simulate", "forest", scratch / "forest")
    return scratch / "forest/tiles/0_0.laz"


def repeat(source, out, points):
    """One file of copies in a square, mirrored so that the ground joins up."""
    import laspy
    import numpy as np

    las = laspy.read(source)
    across = int(np.ceil((points / len(las)) ** 0.5))
    x, y = (las.X - las.X.min()).astype(np.int64), (las.Y - las.Y.min()).astype(np.int64)
    width, height = x.max() + 1, y.max() + 1
    las.header.offsets = las.points.offsets = np.append(las.header.mins[:2], las.header.offsets[2])
    with laspy.open(out, "w", header=las.header) as writer:
        for copy in range(round(points / len(las))):
            row, column = divmod(copy, across)
            las.points["X"] = column * width + (width - 1 - x if column % 2 else x)
            las.points["Y"] = row * height + (height - 1 - y if row % 2 else y)
            writer.write_points(las.points)


def make(*arguments):
    with ProcessPoolExecutor(1) as pool:  # so that this process stays small
        pool.submit(repeat, *arguments).result()
    return arguments[1]


def beside_lidr(args, scratch):
    speedups = {}
    print(f"{args.points:,} points, {args.threads} threads; best of {args.repeats}")
    for job, work in LIDR.items():
        path = make(sample(job, scratch), scratch / f"{job}.laz", args.points)
        metrics = [*BIO, "metrics", path, "--cell", 20, "--out", scratch / "cells.csv"]
        command = metrics if job == "metrics" else [sys.executable, "-c", NORMALISE, path]
        (scratch / "job.R").write_text(TIMED_R.format(threads=args.threads, path=path, work=work))
        ours = min(run(*command, threads=args.threads) for _ in range(args.repeats))
        lidr = min(
            run(args.rscript, scratch / "job.R", threads=args.threads) for _ in range(args.repeats)
        )
        working = float(lidr.output.split()[-1])
        speedups[job] = round(working / ours.seconds, 2)
        print(
            f"{job:10} ours {ours.seconds:5.1f} s {ours.megabytes:5.0f} MB | {speedups[job]}x | "
            f"lidR {working:.1f} s {lidr.megabytes:.0f} MB, after {lidr.seconds - working:.1f} s"
        )
    return speedups


def map_scaling(args, scratch):
    forest, plots, model = scratch / "training", scratch / "plots", scratch / "run"
    run(*BIO, "simulate", "forest", forest)
    run(*BIO, "plots", forest / "tiles", "--plots", forest / "plots.csv", "--out", plots)
    options = ["--data.path", plots, "--wandb.mode", "disabled", "--run_dir", model]
    run(*BIO, "fit", "--config", args.config, *options)
    seconds = []
    for points in (args.points, 10 * args.points):
        path = make(forest / "tiles/0_0.laz", scratch / "survey.laz", points)
        options = ["--ckpt_path", model, "--out", scratch / "map.tif"]
        cost = run(*BIO, "map", path, *options, threads=args.threads)
        print(f"{points:>11,} simulated points: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB")
        seconds.append(cost.seconds)
    return {"map_ratio": round(seconds[1] / seconds[0], 2), "megabytes": round(cost.megabytes)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--json", action="store_true", help="end with the ratios as JSON")
    parser.add_argument("--map", action="store_true")
    parser.add_argument("--config", default="table.yaml", help="the model for --map")
    parser.add_argument("--points", type=int, default=10_000_000)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--rscript", default=os.environ.get("RSCRIPT") or shutil.which("Rscript"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not (args.map or (args.rscript and has_lidr(args.rscript))):
            args.rscript = install_lidr()
        result = (map_scaling if args.map else beside_lidr)(args, Path(scratch))
    if args.json:
        print(json.dumps(result))


def has_lidr(rscript):
    return "TRUE" in run(rscript, "-e", 'cat(nzchar(system.file(package = "lidR")))').output


def install_lidr():
    """Into the system's temporary folder, once, if micromamba is at hand."""
    prefix = Path(tempfile.gettempdir(), "lidr")
    if not (prefix / "bin/Rscript").exists():
        if not shutil.which("micromamba"):
            sys.exit("lidR was not found: see --help.")
        print(f"Installing lidR into {prefix}", file=sys.stderr)
        run("micromamba", "create", "--yes", "-p", prefix, "-c", "conda-forge", "r-lidr")
    return prefix / "bin/Rscript"


if __name__ == "__main__":
    main()
