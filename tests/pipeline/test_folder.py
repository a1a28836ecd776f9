"""A results folder is always consistent, and never loses results."""

import shutil
import signal
import subprocess
import sys
import time

import nibabel as nib
import numpy as np
import pandas as pd
import psutil
import pytest

import trialwise
from tests.pipeline.bandit import AFFINE, append, contents, edit, rewritten, times, write_bandit
from trialwise.glm.first_level.preparation import _BACKGROUND, _DARK_SDS
from trialwise.paths import shareable
from trialwise.pipeline import first_level
from trialwise.report.methods import methods

pytestmark = pytest.mark.usefixtures("quick_report")

MODEL = """
from pathlib import Path

import helpers
from trialwise.behaviour.models.delta_rules import RescorlaWagnerChoice


class Mine(RescorlaWagnerChoice):
    def __init__(self, task, **options):
        beta = helpers.FACTOR * float(Path(__file__).with_name("beta.txt").read_text())
        super().__init__(task, **options | {"fixed": {"beta": beta}})
"""
EXTRA = """
from pathlib import Path

import pandas as pd


def table(results):
    from lab import names

    lengths = [len(path.read_text()) for path in sorted(Path(__file__).parent.glob("lab/*.txt"))]
    return {"found": pd.DataFrame({names.HEADER: lengths})}
"""


@pytest.fixture
def bids(tmp_path):
    bids = write_bandit(tmp_path / "bids", people=3)
    edit(bids / "analysis.toml", "starts = 4", 'starts = 4\nfit = "mle"')
    return bids


def run(bids, out, **options):
    return trialwise.run(bids, out, nprocs=1, **options)


def people_with_maps(out):
    return sorted({name[:6] for name in contents(out) if name.startswith("sub-") and "statmap" in name})


def test_what_the_users_code_imports_and_reads_is_followed(bids, out, command):
    (bids / "lab").mkdir()
    files = {"mine.py": MODEL, "helpers.py": "FACTOR = 1", "beta.txt": "2", "extra.py": EXTRA}
    for name, text in (files | {"lab/names.py": "HEADER = 'a'", "lab/1.txt": "x"}).items():
        (bids / name).write_text(text)
    (bids / "analysis.toml").write_text(
        '[behaviour]\nmodels = ["mine.py:Mine"]\ninputs = { choice = "choice", outcome = "reward" }\n'
        'starts = 2\nfit = "mle"\n[extras]\nmine = "extra.py:table"\n'
    )

    def fit(out):
        status, printed = command("fit", bids, out, "--nprocs", 1)
        assert status == 0, printed
        return contents(out)

    found = fit(out)
    earlier = times(out)
    fit(out)
    assert not rewritten(out, earlier)
    for name, text, changed in [
        ("helpers.py", "FACTOR = 2", "behaviour/parameters.tsv"),
        ("beta.txt", "3", "behaviour/parameters.tsv"),
        ("lab/names.py", "HEADER = 'b'", "extras/mine/found.tsv"),
        ("lab/1.txt", "xx", "extras/mine/found.tsv"),
        ("lab/2.txt", "", "extras/mine/found.tsv"),
    ]:
        (bids / name).write_text(text)
        before, found = found, fit(out)
        assert found[changed] != before[changed], name
    assert found == fit(out.with_name("fresh"))
    assert not list(bids.rglob("__pycache__"))


def test_data_sets_are_told_apart_by_content_not_by_name_or_path(bids, out, command):
    run(bids, out)
    whole, other = contents(out), write_bandit(bids.with_name("other"), people=3, volumes=63)
    other_images = shutil.copytree(bids, bids.with_name("other_images"))
    for path in other_images.rglob("*_bold.nii.gz"):
        image = nib.load(path)
        nib.Nifti1Image(image.get_fdata() + 1, image.affine, image.header).to_filename(path)
    moved = bids.rename(bids.with_name("moved"))
    for words in (
        ("run", other),
        ("run", other_images),
        ("export", other),
        ("run", shutil.copytree(other, bids)),
    ):
        status, printed = command(*words, out, "--nprocs", 1)
        assert (status, "another data set" in printed) == (1, True), words
    assert contents(out) == whole
    edit(moved / "sub-02/func/sub-02_task-bandit_run-1_events.tsv", "B\t1", "B\t0")
    run(moved, out)


def test_fitting_one_person_drops_nobody_from_the_folder(bids, out, command):
    def fitted(*labels):
        command("fit", bids, out, "--nprocs", 1, "--participant-label", *labels)
        return trialwise.Results(out).table("behaviour/parameters.tsv")["participant_id"].tolist()

    assert fitted("02", "03") == ["sub-02", "sub-03"]
    assert fitted("01") == ["sub-01", "sub-02", "sub-03"]


def test_what_other_settings_left_is_hidden_and_comes_back_with_them(bids, out, command):
    append(bids / "analysis.toml", '[recover]\nagents = 5\nestimators = ["mle"]\nreplay = ["outcome"]\n')
    for name in ("export", "recover"):
        assert command(name, bids, out, "--nprocs", 1)[0] == 0
    beside, settings = contents(out).keys(), (bids / "analysis.toml").read_text()
    run(bids, out)
    whole, earlier = contents(out), times(out)
    run(bids, out, participant_label=["01"])
    assert beside <= contents(out).keys()
    assert people_with_maps(out) == ["sub-01", "sub-02", "sub-03"]

    edit(bids / "analysis.toml", "starts = 4", "starts = 4\nfixed = { beta = 1 }")
    _, printed = command("run", bids, out, "--nprocs", 1, "--participant-label", "01")
    assert "sub-02, sub-03, export, recovery: These results were made from other settings" in printed
    assert contents(out) == contents(run(bids, out.with_name("fresh"), participant_label=["01"]).root)

    (bids / "analysis.toml").write_text(settings)
    for name in ("export", "recover", "run"):
        command(name, bids, out, "--nprocs", 1)
    assert contents(out) == whole
    assert not [name for name in rewritten(out, earlier) if name.startswith(("sub-02", "export/learning"))]

    edit(bids / "sub-02/func/sub-02_task-bandit_run-1_events.tsv", "B\t1", "B\t0")
    run(bids, out, participant_label=["01"])
    assert people_with_maps(out) == ["sub-01", "sub-03"]
    assert not (out / "export").exists()


def test_only_the_chosen_maps_are_written(bids, out):
    edit(bids / "analysis.toml", "smoothing_mm = 4", 'smoothing_mm = 4\nmaps = ["z"]')
    assert len(run(bids, out).table("group/roi_tests.tsv")) == 1
    written = {path.name.split("_")[-2] for path in out.glob("sub-01/func/*_statmap.*")}
    assert written == {"stat-effect", "stat-variance", "stat-z"}
    run(bids, out, participant_label=["01"])
    assert len(list(out.glob("sub-01/func/*_peaks.tsv"))) == 1


def test_the_methods_say_who_was_fitted_and_what_was_left_out(bids, out):
    for events in bids.glob("sub-*/func/*_events.tsv"):
        name = str(events.relative_to(bids)).replace("events", "desc-confounds_timeseries")
        table = pd.DataFrame({"framewise_displacement": np.arange(60) == 9, "std_dvars": 1}, dtype=float)
        table.to_csv(bids / "derivatives/fmriprep" / name, sep="\t", index=False)
    edit(bids / "analysis.toml", "smoothing_mm = 4", 'smoothing_mm = 4\nconfounds = ["scrub"]')
    append(bids / "analysis.toml", 'space = "MNI152NLin6Asym"\naccept_other_space = true\n')
    text = " ".join(map(str, methods(run(bids, out, participant_label=["01", "02"]), None)))
    for words in (
        "Data from 2 participants",
        "chosen from the 3 participants to whom the learning models were fitted",
        "including all where framewise displacement was over 0.5 or std dvars was over 1.5.",
        f"too dark if their mean was at most {_DARK_SDS:g} times their standard deviation",
        f"without a brain mask, at most {_BACKGROUND:g} of the head",
        "as it stood in MNI152NLin6Asym and not warped",
    ):
        assert words in text


def test_a_second_run_with_other_settings_is_refused_while_the_first_is_at_work(bids, out, monkeypatch):
    other = shutil.copy(bids / "analysis.toml", bids / "other.toml")
    edit(other, "smoothing_mm = 4", "smoothing_mm = 6")
    steps, refusals = first_level.steps, []

    def meanwhile(job):
        with pytest.raises(trialwise.InputError, match="another trialwise command is at work") as refusal:
            run(bids, out, analysis=other)
        refusals.append(refusal)
        steps(job)

    with monkeypatch.context() as patch:
        patch.setattr(first_level, "steps", meanwhile)
        assert run(bids, out).settings["first_level"]["smoothing_mm"] == 4
    assert refusals
    (out / ".trialwise/running/of-a-killed-job").touch()
    assert run(bids, out, analysis=other).settings["first_level"]["smoothing_mm"] == 6


def test_workers_end_with_their_command(tmp_path):
    script = tmp_path / "sleep.py"
    script.write_text(
        "import os, time\nfrom trialwise.pipeline.workers import Workers\n"
        "Workers(2).map(lambda _: (print(os.getpid(), flush=True), time.sleep(30)), [1, 2], '')\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
        workers = [psutil.Process(int(job.stdout.readline())) for _ in range(2)]
        job.send_signal(signal.SIGTERM)

    def is_alive(worker):
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(100):
        if not any(map(is_alive, workers)):
            break
        time.sleep(0.1)
    assert not any(map(is_alive, workers))


def test_no_file_of_the_results_names_the_user_and_the_record_still_reruns(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "annsmith"))
    bids, out = write_bandit(tmp_path / "annsmith/bids", people=3), tmp_path / "scratch/out"
    nib.Nifti1Image(np.ones((5, 5, 5), "u1"), AFFINE).to_filename(bids / "region.nii")
    (bids / "mine.py").write_text("def table(results):\n    return {}\n")
    append(
        bids / "analysis.toml",
        f'[rois.all]\nmask = "region.nii"\n[extras]\nmine = "mine.py:table"\n'
        f'[data]\nderivatives = "{bids}/derivatives/fmriprep"\n',
    )
    assert run(bids, out).settings["rois"]["all"]["mask"] == "region.nii"
    assert not [path for path in out.rglob("*") if path.is_file() and b"annsmith" in path.read_bytes()]
    earlier = times(out)
    run(bids, out, analysis=out / "analysis.toml")
    assert not rewritten(out, earlier)
    assert shareable(bids / "region.nii", tmp_path / "annsmith/out") == "../bids/region.nii"


def test_a_participant_job_prints_its_notes_and_records_exclusions(bids, out, command):
    edit(bids / "participants.tsv", "sub-01", "sub-09")
    append(bids / "analysis.toml", '[exclude]\nparticipants = ["02"]\n')
    _, printed = command("run", bids, out, "participant", "--participant-label", "02", "--nprocs", 1)
    assert "sub-02: Excluded from all analyses: listed in [exclude] participants" in printed
    assert trialwise.Results(out).table("exclusions.tsv")["participant_id"].tolist() == ["sub-02"]
    _, printed = command("run", bids, out, "participant", "--participant-label", "01", "--nprocs", 1)
    assert "sub-01: No row in participants.tsv" in printed


def test_group_applies_exclusions_and_columns_and_names_what_it_passes_over(tmp_path, out, command):
    rng, rows = np.random.default_rng(0), ["participant_id\tmap\tage"]
    for number in range(1, 7):
        nib.Nifti1Image(rng.normal(size=(5, 5, 5)), AFFINE).to_filename(tmp_path / f"{number}.nii")
        rows.append(f"0{number}\t{number}.nii\t{10 * number}")
    (tmp_path / "maps.tsv").write_text("\n".join(rows))
    (tmp_path / "analysis.toml").write_text(
        '[exclude]\nparticipants = ["sub-06"]\nmotion = "mean(dvars) > 2"\n[first_level]\nsmoothing_mm = 4\n'
        '[columns]\nold = "age > 15"\nrpe = "reward - 1"\n[group.tests.older]\nwhere = "old"\n'
    )
    _, printed = command("group", tmp_path / "maps.tsv", out, "--nprocs", 1)
    results = trialwise.Results(out)
    assert results.table("group/tests.tsv")["n"].tolist() == [5, 4]
    assert results.table("exclusions.tsv")["participant_id"].tolist() == ["sub-06"]
    assert "exclude.motion, first_level.smoothing_mm: `trialwise group` does not apply" in printed
    assert "columns.rpe: It is not applied" in printed


@pytest.mark.parametrize(
    ("name", "keys"), [("fit", "glm, rois"), ("export", "first_level.smoothing_mm, rois")]
)
def test_other_commands_name_what_they_pass_over(bids, out, command, name, keys):
    assert f"{keys}: `trialwise {name}` does not apply" in command(name, bids, out, "--nprocs", 1)[1]


def test_a_table_of_no_notes_still_selects_by_attention(tmp_path):
    (tmp_path / "notes.tsv").write_text("place\tmessage\tattention\ttopic\n")
    notes = trialwise.Results(tmp_path)["notes"]
    assert notes["attention"].dtype == "boolean"
    assert notes[~notes["attention"]]["message"].tolist() == []


def test_the_group_level_is_refused_for_whoever_has_designs_but_no_fit(bids, out, command):
    series = next(bids.rglob("sub-02*run-1*bold.nii.gz"))
    series.write_bytes(series.read_bytes()[:-2000])
    command("run", bids, out, "participant", "--participant-label", "Sub-01", "02", "--nprocs", 1)
    status, printed = command("run", bids, out, "group", "--participant-label", "01", "02", "--nprocs", 1)
    assert status == 1 and "Error: sub-02: there is no first level" in printed
