"""Each kind of fault is asked about, and the two lines that the question offers both answer it."""

import re
import tomllib

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import tomli_w
from numpy.testing import assert_allclose

import trialwise
from tests.pipeline.bandit import append, write_bandit
from tests.screen.tasks import DESIGN, MODEL, ordinary_tasks, stops, study
from trialwise.behaviour.fitted import FittedBehaviour
from trialwise.errors import InputError
from trialwise.expressions.definitions import derive
from trialwise.pipeline import commands
from trialwise.pipeline.workers import Workers
from trialwise.screen.questions import misassigned

CLEAN = study(np.random.default_rng(0), people=4, n=40)
THIRD, ONE_RUN = CLEAN["participant_id"] == "sub-03", CLEAN["run_id"] == "sub-03_run-2"
FEW = CLEAN.index.isin([205, 211, 230])
VOLUMES = 170


def changed(rows, table=CLEAN, **columns):
    return table.assign(**{name: table[name].mask(rows, value) for name, value in columns.items()})


def only_question(table, settings=MODEL | DESIGN, **scan):
    """Return the one question, having checked that its confirming line silences it."""
    (question,) = stops(table, settings, **{"volumes": VOLUMES} | scan)
    line = re.search(r"right, write (.*) under \[data.confirmed\]", question)[1]
    assert not stops(
        table, settings | {"data": {"confirmed": tomllib.loads(line)}}, **{"volumes": VOLUMES} | scan
    )
    return question


def mended(table, question):
    """Apply the formula that a question offers."""
    return derive(table, tomllib.loads(re.search(r'(\w+ = "[^"]*") (under \[columns|for )', question)[1]))


def with_inputs(**inputs):
    return {"behaviour": MODEL["behaviour"] | {"inputs": MODEL["behaviour"]["inputs"] | inputs}}


@pytest.mark.parametrize("name", ordinary_tasks(np.random.default_rng(0)))
def test_ordinary_tasks_are_not_stopped(name):
    rng = np.random.default_rng(1)
    assert not stops(study(rng, people=4, n=20, **ordinary_tasks(rng)[name]), volumes=90)


@pytest.mark.parametrize(
    ("column", "code"),
    [
        ("rating", -999),
        ("rating", 99),
        ("rating", -1),
        ("rating", 55),
        ("rating", 100),
        ("reward", 9),
        ("rt", -1),
        ("rt", 0),
        ("rt", 812),
        ("reward", 999),
    ],
)
def test_a_code_or_slip(column, code):
    question = only_question(changed(CLEAN.index == 205, **{column: code}))
    assert question.startswith(f'sub-03_run-2: "{column}" is {code} on 1 of 320 rows')
    assert f"missing = {{ {column} = [{code}] }}" in question


@pytest.mark.parametrize("formula", ["zscore(rating)", "rating > 3", "rating - reward"])
def test_a_code_is_traced_through_a_formula(formula):
    settings = {"columns": {"x": formula}, "glm": {"main": {"events": {"trial": {"modulators": ["x"]}}}}}
    assert '"rating" is -99 on 3' in only_question(changed(FEW, rating=-99), settings)
    settings["columns"]["x"] = "where(rating < 0, None, rating)"
    assert not stops(changed(FEW, rating=-99), settings)


@pytest.mark.parametrize(
    ("rows", "place"), [(THIRD, "sub-03"), (ONE_RUN, "sub-03_run-2")], ids=["person", "run"]
)
@pytest.mark.parametrize(
    ("column", "formula"),
    [
        ("rt", "rt * 1000"),
        ("rt", "rt / 1000"),
        ("reward", "reward * 10"),
        ("reward", "2 * reward - 1"),
        ("choice", "choice - 1"),
    ],
)
def test_other_units_and_codes(rows, place, column, formula):
    table = changed(rows, **{column: CLEAN.eval(formula)})
    question = only_question(table)
    assert question.startswith(f'{place}: "{column}"')
    assert_allclose(mended(table, question)[column], CLEAN[column])


def test_frequent_codes_and_one_just_off_a_scale():
    assert '"rating" is 255 on 54' in only_question(changed(CLEAN.index % 6 == 0, rating=255))
    assert '"rt" is 100 on 16' in only_question(changed(CLEAN.index % 20 == 0, rt=100))
    short = CLEAN.assign(rating=CLEAN["rating"].clip(1, 5))
    assert '"rating" is 9 on 3' in only_question(changed(FEW, short, rating=9))


@pytest.mark.parametrize("formula", ["reward * 100", "2 * reward - 1", "reward + 1"])
def test_half_the_people_in_other_units_or_codes(formula):
    late = CLEAN["participant_id"] > "sub-02"
    table = changed(late, reward=CLEAN.eval(formula)).assign(site=late)
    assert_allclose(mended(table, only_question(table))["reward"], CLEAN["reward"])
    assert not stops(table.assign(condition=late))


def test_a_small_spread_a_group_and_z_scores_are_no_other_units():
    assert not stops(changed(THIRD, rt=1 + (CLEAN["rt"] - 1) / 1000))
    scaled = {"glm": {"main": {"events": {"trial": {"modulators": ["rt"], "scale": "participant"}}}}}
    assert not stops(changed(THIRD, rt=1000 * CLEAN["rt"]), scaled)
    table = study(np.random.default_rng(0), people=8, n=20)
    high = table["participant_id"] > "sub-06"
    table = changed(high, table, reward=10 * table["reward"])
    assert stops(table)
    assert not stops(table.assign(group=np.where(high, "high", "low")))


@pytest.mark.parametrize("choice", ["choice", "choice == 2", "where(choice == 1, 0, 1)"])
@pytest.mark.parametrize(
    ("rows", "reward"), [(FEW, 0), (FEW, np.nan), (CLEAN.index % 9 == 0, 0)], ids=["rare", "blank", "many"]
)
def test_missed_trials_that_pass_for_choices(choice, rows, reward):
    question = only_question(changed(rows, choice=0, reward=reward), with_inputs(choice=choice))
    assert "missing = { choice = [0] }" in question


def test_a_third_key_is_questioned_even_if_it_pays():
    assert '"choice" is 0' in only_question(
        changed(CLEAN.index % 9 == 0, choice=0), with_inputs(choice="choice == 2")
    )


def test_a_word_for_a_missed_trial_and_a_missed_estimate():
    words = changed(CLEAN.index % 9 == 0, CLEAN.astype({"choice": "str"}), choice="NoResp")
    assert '"choice" is "NoResp"' in only_question(words, with_inputs(choice="choice == '1'"))
    estimates = {"behaviour": MODEL["behaviour"] | {"inputs": {"response": "guess", "outcome": "reward"}}}
    table = changed(FEW, CLEAN.assign(guess=CLEAN["rt"] / 10 + 0.01), guess=0, reward=np.nan)
    assert '"guess" is 0 on 3 of' in only_question(table, estimates)


@pytest.mark.parametrize("rows", [CLEAN.index >= 0, ONE_RUN], ids=["all", "run"])
@pytest.mark.parametrize(
    ("column", "formula", "cause"),
    [
        ("duration", "onset + duration", "end times"),
        ("duration", "duration * 1000", "milliseconds"),
        ("onset", "onset / 2", "volumes"),
        ("onset", "onset / 60", "minutes"),
    ],
)
def test_times_in_other_units(rows, column, formula, cause):
    table = changed(rows, **{column: CLEAN.eval(formula)})
    question = only_question(table)
    assert f"{cause}? If so" in question
    assert_allclose(mended(table, question)[column], CLEAN[column])


def test_brief_milliseconds_a_short_tr_and_a_task_that_was_broken_off():
    assert "milliseconds" in only_question(CLEAN.assign(duration=50.0))
    assert "in volumes" in only_question(CLEAN.assign(onset=CLEAN["onset"] / 0.8), volumes=420, tr=0.8)
    assert not stops(CLEAN[~(ONE_RUN & (CLEAN["trial"] > 19))], volumes=VOLUMES)


def test_many_rows_without_an_onset():
    question = only_question(changed(ONE_RUN & (CLEAN["trial"] % 3 == 0), onset=np.nan))
    assert question.startswith('sub-03_run-2: "onset" is missing on 14 of the 40 rows')


@pytest.mark.parametrize(("rows", "label"), [(THIRD, "wins"), (THIRD, "gain"), (FEW, "wins")], ids=str)
def test_a_label_that_only_one_person_has(rows, label):
    clean = CLEAN.assign(kind=np.where(CLEAN["reward"] > 0, "win", "loss"))
    settings = {
        "glm": {"main": {"events": {name: {"where": f"kind == '{name}'"} for name in ("win", "loss")}}}
    }
    table = changed(rows & (clean["kind"] == "win"), clean, kind=label)
    assert mended(table, only_question(table, settings))["kind"].tolist() == clean["kind"].tolist()
    assert not stops(changed(FEW, clean, kind="missed"), settings)


def test_a_label_that_names_a_group_passes():
    table = CLEAN.assign(feedback=np.where(CLEAN["participant_id"] > "sub-02", "partial", "complete"))
    assert not stops(table, with_inputs(outcome="where(feedback == 'complete', reward, 1 - reward)"))


@pytest.mark.parametrize("first", [0.0, None])
def test_two_rows_a_trial(first):
    cues = CLEAN.assign(
        kind="cue", onset=CLEAN["onset"] - 2, reward=CLEAN["reward"] if first is None else first
    )
    table = pd.concat([cues, CLEAN.assign(kind="feedback")]).sort_index(kind="stable")
    assert "each trial would count 2 times" in only_question(table, MODEL)
    assert not stops(table, {"behaviour": MODEL["behaviour"] | {"trials": "kind == 'feedback'"}})


def test_two_rows_for_nearly_every_trial():
    table = pd.concat([CLEAN.assign(reward=0.0)[~FEW], CLEAN]).sort_index(kind="stable")
    assert "each trial would count 2 times" in only_question(table, MODEL)
    varied = study(np.random.default_rng(0), people=4, beta=2)
    table = pd.concat([varied.assign(reward=0.0)[THIRD], varied]).sort_index(kind="stable")
    assert only_question(table, MODEL).startswith("sub-03: each value")


@pytest.mark.parametrize("column", ["rt", "reward"])
def test_a_copy_of_someone_who_never_switches(column):
    table = study(np.random.default_rng(2), people=4, fixed=(0, 2))[
        ["participant_id", "run_id", "choice", "reward", column][: 4 + (column == "rt")]
    ]
    assert not stops(table, MODEL)
    table.loc[THIRD, column] = table[column][:80].to_numpy()
    assert "the same as in sub-01." in only_question(table, MODEL)


def test_a_pasted_stretch_without_a_counter():
    table = CLEAN.drop(columns=["trial", "onset"])
    assert "6 rows are copies" in only_question(pd.concat([table, table[3:9]]), MODEL)


def test_a_rerun_recalls_the_questions(tmp_path, monkeypatch):
    table = tmp_path / "trials.tsv"
    changed(FEW, reward=-99)[["participant_id", "choice", "reward"]].to_csv(table, sep="\t", index=False)
    for _ in range(2):
        with pytest.raises(InputError, match='"reward" is -99 on 3'):
            commands.fit(table, tmp_path / "out", MODEL, (), Workers())
        monkeypatch.setattr("trialwise.screen.responses._question_fit", None)


def test_a_shared_habit_with_a_missed_trial_is_no_copy():
    habit = np.resize(CLEAN["choice"].unique()[[0, 0, 1]], 41)
    table = CLEAN.copy()
    for run in ("sub-01_run-1", "sub-03_run-2"):
        table.loc[table["run_id"] == run, "choice"] = np.delete(habit, 10)
    assert not stops(table, MODEL)


def test_copied_choices_rows_and_people():
    first = CLEAN.loc[CLEAN["participant_id"] == "sub-01", "choice"].to_numpy()
    table = CLEAN.copy()
    table.loc[THIRD, "choice"] = first
    assert 'sub-03: 80 values of "choice" in a row are the same as in sub-01.' in only_question(table)
    table = CLEAN.copy()
    table.loc[ONE_RUN, "choice"] = first[:40]
    assert "the same as in sub-01_run-1." in only_question(table)
    assert "3 rows are copies" in only_question(pd.concat([CLEAN, CLEAN[FEW]]).sort_index(), MODEL)
    bare = CLEAN[["participant_id", "run_id", "choice", "reward"]]
    assert "its other half" in only_question(pd.concat([bare, bare[ONE_RUN]]), MODEL)
    assert '"sub-2" the same person as "sub-02"' in only_question(changed(THIRD, participant_id="sub-2"))


def test_the_offered_line_gives_the_clean_fit(tmp_path):
    table = CLEAN[["participant_id", "choice", "reward"]]
    text = tomli_w.dumps({"behaviour": with_inputs(choice="choice == 2")["behaviour"] | {"fit": "mle"}})
    (file := tmp_path / "analysis.toml").write_text(text)
    changed(FEW, table, choice=0, reward=0).to_csv(tmp_path / "coded.tsv", sep="\t", index=False)
    table[~FEW].to_csv(tmp_path / "clean.tsv", sep="\t", index=False)
    with pytest.raises(InputError, match="Does it mark a missed trial") as error:
        commands.fit(tmp_path / "coded.tsv", tmp_path / "out", file, (), Workers())
    append(file, "[data]\n" + re.search(r"missing = {.*?}", str(error.value))[0])
    coded, clean = (commands.check(tmp_path / f"{name}.tsv", file, ()) for name in ("coded", "clean"))
    assert_allclose(
        coded[FittedBehaviour].parameters.iloc[:, :2], clean[FittedBehaviour].parameters.iloc[:, :2]
    )


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii"])
def test_a_copied_series(tmp_path, suffix):
    root = write_bandit(tmp_path / "bids", people=2)
    paths = sorted(root.rglob("*preproc_bold.nii.gz"))
    image = nib.load(paths[0])
    image.header["descrip"] = b"saved again"
    image.set_data_dtype("f8")
    nib.save(image, paths[3])
    for path in paths if suffix == ".nii" else ():
        nib.save(nib.load(path), path.with_suffix(""))
        path.unlink()
    with pytest.raises(
        InputError, match=r"sub-02_task-bandit_run-2: the series is the same as that of sub-01_"
    ):
        trialwise.run(root, tmp_path / "out", nprocs=1)


def test_a_map_that_names_another_person(tmp_path):
    rng, rows = (
        np.random.default_rng(0),
        [(f"sub-0{n}", f"sub-0{n if n > 1 else 8}_con.nii") for n in range(1, 5)],
    )
    for _, name in rows:
        nib.save(nib.Nifti1Image(rng.normal(size=(4, 4, 4)), np.eye(4)), tmp_path / name)
    pd.DataFrame(rows, columns=["participant_id", "map"]).to_csv(tmp_path / "maps.tsv", sep="\t", index=False)
    with pytest.raises(InputError, match=r'sub-01: the column map holds "sub-08_con\.nii"'):
        commands.group(tmp_path / "maps.tsv", tmp_path / "out", None, None, Workers())
    assert not list(misassigned([("sub-1", "sub01/con_0002.nii"), ("2", "subject_02/con_0001.nii")]))


@pytest.mark.parametrize("name", ["yield", "true"])
def test_a_modulator_that_is_named_like_a_word_of_expressions_is_screened(name):
    table = changed(FEW, rating=-999).rename(columns={"rating": name})
    assert f'"{name}" is -999' in only_question(
        table, {"glm": {"main": {"events": {"trial": {"modulators": [name]}}}}}
    )
