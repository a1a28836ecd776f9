"""The table of docs/reference/speed.md: each job's time over that of release 0.1.0, a peer or a plainer job.

    python benchmarks/speed.py FOLDER [--rows study draws groups reads fit person extras] [--scale 0.25]

FOLDER keeps 0.1.0, which comes from git, and 6 GB of simulated data. Each side is a whole process on one
thread, timed in CPU seconds. All rows take about 13 minutes, and making the data takes 4 more. `--scale`
shrinks the numbers of people; fixed costs then weigh more, so the targets hold only at 1.
"""

import argparse
import compileall
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from first_level_data import analysis_text, make_dataset
from speed_data import write_choices, write_maps

HERE = Path(__file__).resolve().parent
FIRST_RELEASE = "9eb062d"
MAIN = "from trialwise.cli import main; main()"
COUNT_READS = """
import atexit, isal.igzip
opened, plain = [], isal.igzip.open
isal.igzip.open = lambda path, *more: opened.append(path.name.startswith("sub-")) or plain(path, *more)
atexit.register(lambda: print(sum(opened)))
"""
SPHERE = "\n[rois.added]\nsphere = [-10, 10, -8]\nradius_mm = 8\n"
COURSE = '\n[time_courses.outcome]\nevent = "model0.outcome"\n'
LEARNER = """
[behaviour]
trials = "trial_type == 'outcome'"
models = ["rescorla_wagner"]
inputs = { outcome = "value1" }
fixed = { alpha = 0.3 }
"""
SWEEP = """
[sweeps.rate]
glm = "model0"
contrast = "rpe0"
fit = "rescorla_wagner"
parameter = "alpha"
values = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
"""
CHOOSER = '[behaviour]\nmodels = ["two_rates"]\ninputs = { choice = "choice", outcome = "reward" }\n'


@dataclass
class Cost:
    cpu: float
    clock: float
    printed: str


@dataclass
class Bench:
    data: Path
    scratch: Path
    scale: float

    def people(self, usual):
        return max(6, round(usual * self.scale))

    def python(self, *words, old=False):
        code = self.data / FIRST_RELEASE if old else HERE.parent
        threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        options = {"env": os.environ | threads | {"PYTHONPATH": str(code)}, "cwd": self.scratch, "text": True}
        before = os.times(), time.perf_counter()
        done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, check=False, **options)
        if done.returncode:
            sys.exit(f"{' '.join(map(str, words))} failed:\n{done.stdout}{done.stderr}")
        return Cost(sum(os.times()[2:4]) - sum(before[0][2:4]), time.perf_counter() - before[1], done.stdout)

    def command(self, name, source, text, *more, old=False, again=False, nprocs=1, first=""):
        """Run a command under the analysis `text`, in a new output folder or `again` in the last."""
        (self.scratch / "analysis.toml").write_text(text)
        if not again:
            shutil.rmtree(self.scratch / "out", ignore_errors=True)
        words = [] if name == "check" else ["out", *more, "--nprocs", nprocs]
        return self.python("-c", first + MAIN, name, source, *words, "--analysis", "analysis.toml", old=old)


def study(bench):
    if not (bids := bench.data / f"study-{bench.people(27)}").exists():
        bench.python(
            "-c", MAIN, "simulate", "adaptive-coding", bids, "--participants", bench.people(27), old=True
        )
    text = (bids / "analysis.toml").read_text().partition("[extras]")[0].replace('"rois/', f'"{bids}/rois/')
    old = bench.command("run", bids, text, old=True).cpu
    edited = text.replace('weights = "(10 - sd) / 5"', 'weights = "(10 - sd) / 10"')
    assert edited != text
    for job, analysis, target in (
        ("first run", text, 0.5),
        ("nothing changed", text, 0.03),
        ("one contrast edited", edited, 0.15),
        ("one ROI added", edited + SPHERE, 0.15),
    ):
        repeats = range(3 if job == "nothing changed" else 1)
        costs = [bench.command("run", bids, analysis, again=job != "first run").cpu for _ in repeats]
        yield f"The study, {job}", median(costs), "0.1.0's first run", old, target


def draws(bench):
    script = HERE / "speed_data.py", bench.people(30)
    old, new = (
        json.loads(bench.python(*script, count, old=old).printed) for count, old in ((256, 1), (1024, 0))
    )
    yield "A one-sample draw", new["mean"], "0.1.0", old["mean"], None
    yield "A Welch draw", new["welch"], "a one-sample draw", new["mean"], 2.5
    for name, job in {
        "slope": "a slope",
        "covariate": "a mean with a covariate",
        "both": "a slope with groups",
    }.items():
        yield f"A draw for {job}", new[name], "0.1.0", old[name], 1 / 3
    yield "A draw with exact TFCE", new["tfce"], "0.1.0", old["tfce"], 2 / 3


def groups(bench):
    table = write_maps(bench.data / f"maps-{bench.people(30)}", bench.people(30))
    plain, three = (
        bench.command("group", table, text) for text in ("", '[group.tests.three]\nmodel = "three"')
    )
    yield "Three groups, with F and pairs", three.cpu, "a one-sample analysis", plain.cpu, 4


def reads(bench):
    table = write_maps(bench.data / f"maps-{(n := bench.people(200))}", n)
    text = '[group]\npermutations = 0\n[group.tests.two]\nmodel = "two"'
    cost = bench.command("group", table, text, first=COUNT_READS)
    yield f"Maps read by `group`, for two tests of {n} people", int(cost.printed.split()[-1]), "maps", n, 1


def fit(bench):
    table = write_choices(bench.scratch / "choices", n := bench.people(300), 1000)
    for name, job, estimator, target in (
        ("fit", f"`fit`, {n} people x 1,000 trials, hierarchical", "hierarchical", 0.5),
        ("check", "`check` of those, with no design", "hierarchical", None),
        ("check", "`check` of those, with given parameters", "choices/truth.tsv", None),
    ):
        old, new = (bench.command(name, table, f'{CHOOSER}fit = "{estimator}"', old=old) for old in (1, 0))
        yield job, new.cpu, "0.1.0", old.cpu, target


def person(bench):
    make_dataset(bids := bench.data / "person")
    one, two = (bench.command("run", bids, analysis_text(1), "participant", nprocs=n) for n in (1, 2))
    six = bench.command("run", bids, analysis_text(6), "participant")
    peer = bench.python(HERE / "first_level_nilearn.py", "nilearn", bids, bench.scratch)
    yield "One person, one design", one.cpu, "nilearn", peer.cpu, None
    yield "The same on two cores, by the clock", two.clock, "nilearn", peer.clock, 0.1
    yield "One person, six designs", six.cpu, "six fits by nilearn", 6 * peer.cpu, None


def extras(bench):
    make_dataset(bids := bench.data / "person")
    plain, more = (
        bench.command("run", bids, analysis_text(1) + SPHERE + text, "participant") for text in ("", COURSE)
    )
    yield "One person with a time course", more.cpu, "without it", plain.cpu, 1.1
    # Inflating would hide much of a sweep's cost.
    if not (unpacked := bench.data / "person-nii").exists():
        shutil.copytree(bids, unpacked, ignore=shutil.ignore_patterns("*bold.nii.gz"))
        for path in bids.rglob("*bold.nii.gz"):
            with (
                gzip.open(path) as file,
                (unpacked / path.relative_to(bids)).with_suffix("").open("wb") as copy,
            ):
                shutil.copyfileobj(file, copy, 1 << 22)
    text = re.sub(r"(smoothing_mm.*)", r'\1\nnoise = "spm_fast"', analysis_text(1)) + SPHERE + LEARNER
    text = text.replace('["rpe0"]', '["rescorla_wagner.rpe"]').replace("outcome.rpe0", "outcome.rpe")
    plain, more = (bench.command("run", unpacked, text + sweep, "participant") for sweep in ("", SWEEP))
    yield "One person with a sweep of 10 values under `spm_fast`", more.cpu, "without it", plain.cpu, 2.5


def main():
    rows = {row.__name__: row for row in (study, draws, groups, reads, fit, extras, person)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    if not (old := options.folder.resolve() / FIRST_RELEASE).exists():
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=HERE.parent)
        old.mkdir(parents=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
    print(
        "| Job | Cost | Against | Its cost | Ratio | Target |\n| --- | --- | --- | --- | --- | --- |",
        flush=True,
    )
    with tempfile.TemporaryDirectory(dir=old.parent) as scratch:
        bench = Bench(old.parent, Path(scratch), options.scale)
        for is_old, code in ((True, old), (False, HERE.parent)):
            # pip would have compiled the sources, and a first use the loops.
            compileall.compile_dir(code / "trialwise", quiet=1)
            bench.python("-c", MAIN, "run", code / "bids_example", f"warm{is_old}", old=is_old)
        few = write_maps(bench.data / "maps-9", 9)  # the example is too small for the loops of whole brains
        bench.command("group", few, '[group]\npermutations = 20\n[group.tests.three]\nmodel = "three"')
        for name in options.rows:
            for job, cost, base, its_cost, target in rows[name](bench):
                unit, factor = ("", 1) if name == "reads" else (" ms", 1000) if name == "draws" else (" s", 1)
                ours, theirs = (f"{factor * each:.3g}{unit}" for each in (cost, its_cost))
                ratio = cost / its_cost
                verdict = f"{target:.2g}, {'met' if ratio <= target else 'missed'}" if target else ""
                print(f"| {job} | {ours} | {base} | {theirs} | {ratio:.3g} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
