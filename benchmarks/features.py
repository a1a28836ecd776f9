"""The CPU time of each feature and command, from the command line and from Python, on two sizes of study.

    python benchmarks/features.py FOLDER [JOB ...]

FOLDER keeps the simulated studies (1 GB). A feature is one addition to a plain analysis, and is run into an
empty folder. The Python side is a second call in one process, so it leaves out imports, as in a notebook.
The floor is inflating the series and nothing else. All jobs take about 8 minutes.
"""

import os
import shutil
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from isal import igzip
from many_participants import cost

sys.path.insert(0, str(Path(__file__).parents[1]))
import trialwise
from tests.pipeline.bandit import AFFINE, ANALYSIS, write_bandit
from trialwise.cli import main as command

SIZES = {"small": (6, (8, 8, 8), 90), "large": (14, (30, 34, 28), 300)}
MODEL = 'models = ["rescorla_wagner"]'
FIRST_LEVEL = "smoothing_mm = 4"
DESIGN = 'modulators = ["rescorla_wagner.rpe"]'
RIVAL = """[glm.rival]
like = "learning"
events.outcome.modulators = ["reward"]
contrasts.rpe = "outcome.reward"
"""
SWEEP = 'glm = "learning", contrast = "rpe", fit = "rescorla_wagner", parameter = "alpha"'
RULE = """[recover]\nrule.outcome = "random.uniform < where(simulated.choice == 'B', 0.7, 0.3)" """
# Each feature is text to add to the analysis, or text to replace in it.
FEATURES = {
    "plain": "",
    "three models": (MODEL, 'models = ["rescorla_wagner", "two_rates", "forgetting"]'),
    "held-out fits": (MODEL, f'{MODEL}\nheld_out = "run"'),
    "population": (MODEL, f'{MODEL}\npopulation = "age"'),
    "derivatives": (FIRST_LEVEL, f'{FIRST_LEVEL}\nhrf = "canonical+time+dispersion"'),
    "FIR": '[glm.shape]\nlike = "learning"\nfirst_level = { hrf = "fir", fir.window_s = 16 }\n'
    'contrasts.any = { of = "outcome.rpe", each = "lag_s" }',
    "SPM's settings": (FIRST_LEVEL, f'{FIRST_LEVEL}\nnoise = "spm_ar1"\nscaling = "grand_mean"'),
    "each person's peaks": (FIRST_LEVEL, f"{FIRST_LEVEL}\npeaks = true"),
    "single trials": (DESIGN, f"{DESIGN}\n[glm.trials.events.outcome]\neach_trial = true"),
    "interaction": '[glm.coupling]\nlike = "learning"\nseeds.centre.roi = "centre"\n'
    'contrasts.by_error = "centre.outcome.rpe"',
    "time course": '[time_courses.rpe]\nevent = "learning.outcome"\nmodulators = ["rescorla_wagner.rpe"]',
    "comparison": f'{RIVAL}[compare.code]\ndesigns = ["learning", "rival"]',
    "sweep": f"[sweeps]\nrate = {{ {SWEEP}, values = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0] }}",
    "slope over people": '[group.tests.age]\nmodel = "age"',
    "paired test and conjunction": f'{RIVAL}[group.tests.pair]\nwithin = ["learning.rpe", "rival.rpe"]\n'
    '[group.tests.both]\nconjunction = ["learning.rpe", "rival.rpe"]',
    "TFCE": "[group]\ntfce = true",
    "Monte Carlo extents": "[group]\nmonte_carlo = {}",
    "parcels": '[data]\nparcels = "parcels.nii.gz"',
}
COMMANDS = {
    "init": ["BIDS"],
    "check": ["BIDS"],
    "fit": ["BIDS", "OUT", "--nprocs", 1],
    "recover": ["BIDS", "OUT", "--nprocs", 1],
    "export": ["BIDS", "OUT", "--nprocs", 1],
    "power": ["BIDS", "OUT", "--contrast", "learning.rpe", "--nprocs", 1],
}


def study(root, people, shape, volumes):
    if not (root / "parcels.nii.gz").exists():
        write_bandit(root, people, shape, volumes)
        rng = np.random.default_rng(1)
        for path in root.glob("derivatives/*/*/func/*bold.nii.gz"):  # SPM's noise model needs a response
            events = pd.read_csv(
                next(root.glob(f"sub-*/func/{path.name.partition('_space')[0]}_events.tsv")), sep="\t"
            )
            image, response = nib.load(path), np.zeros(volumes, "f4")
            response[(events["onset"] / 2 + 3).astype(int)] = 10
            values = image.get_fdata(dtype="f4") + response * (rng.random((*shape, 1)) < 0.1)
            nib.save(nib.Nifti1Image(values, None, image.header), path)
        blocks = np.ravel_multi_index(np.indices(shape) // 4, -(-np.array(shape) // 4)) + 1
        nib.save(nib.Nifti1Image(blocks.astype("i2"), AFFINE), root / "parcels.nii.gz")
    return root


def seconds(function, *arguments, **options):
    start = time.process_time()
    with Path(os.devnull).open("w") as void, redirect_stdout(void), redirect_stderr(void):
        function(*arguments, **options)
    return time.process_time() - start


def in_python(job, bids, out, words):
    shutil.rmtree(out, ignore_errors=True)
    if job in FEATURES or job == "fit":
        call = trialwise.fit if job == "fit" else trialwise.run
        return seconds(call, bids, out=out, nprocs=1)

    def quietly():
        try:
            command(list(map(str, words)))
        except SystemExit as stop:
            if stop.code:
                raise

    return seconds(quietly)


def time_job(job, bids, out):
    change = FEATURES.get(job, RULE if job == "recover" else "")
    text = ANALYSIS.replace(*change) if isinstance(change, tuple) else f"{ANALYSIS}\n{change}\n"
    (bids / "analysis.toml").write_text(text)
    words = [job, *COMMANDS[job]] if job in COMMANDS else ["run", *COMMANDS["fit"]]
    words = [{"BIDS": bids, "OUT": out}.get(word, word) for word in words]
    if bids.name == "small":
        in_python(job, bids, out, words)  # imports and compiles
    python = in_python(job, bids, out, words)
    shutil.rmtree(out, ignore_errors=True)
    return cost(*words)[0], python


def inflate(bids):
    for path in bids.glob("derivatives/*/*/func/*bold.nii.gz"):
        with igzip.open(path) as file:
            while file.read(1 << 21):
                pass


def main(folder, *jobs):
    studies = [study(Path(folder, name).resolve(), *size) for name, size in SIZES.items()]
    print("| Job | Small: command | Python | Large: command | Python |\n" + "| --- " * 5 + "|")
    print("| The floor | | {:.2g} | | {:.2g} |".format(*(seconds(inflate, bids) for bids in studies)))
    for job in jobs or [*FEATURES, *COMMANDS]:
        small, large = (time_job(job, bids, bids.with_name("out")) for bids in studies)
        times = " | ".join(f"{each:.1f}" for each in (*small, *large))
        print(f"| {job} | {times} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
