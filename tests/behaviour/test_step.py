"""The behaviour step: from an analysis file and trial tables to variables, tables and notes."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.behaviour.support import (
    BANDIT,
    bandit_nll,
    bandit_people,
    estimation_person,
    fit,
    fit_behaviour,
    make_job,
    messages,
    preview_behaviour,
    written,
)
from tests.stages import checked, job_with
from trialwise.behaviour.fitted import FittedBehaviour, trace_plan
from trialwise.behaviour.fitting import batches
from trialwise.errors import InputError
from trialwise.pipeline import behaviour
from trialwise.pipeline.records import ModelInputs
from trialwise.pipeline.workers import Workers

ESTIMATION = {
    "models": ["rescorla_wagner"],
    "inputs": {"response": "prediction", "outcome": "reward", "context": "distribution"},
    "starts": 3,
    "fit": "mle",
}
HELD = {"alpha": 0.5, "beta": 2}
RANGE = {
    "models": ["range_model.py:RangeAdaptation"],
    "inputs": {"choice": "choice", "outcome": "reward", "forgone": "other"},
}


def preview(folder, trials, base=BANDIT, /, **changes):
    return preview_behaviour(make_job(folder, base | changes).analysis, trials)


def estimators(n=3):
    return {f"sub-{number:02}": estimation_person(number) for number in range(1, n + 1)}


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder, trials = tmp_path_factory.mktemp("compared"), bandit_people()
    fits = {
        "sticky": {"model": "rescorla_wagner", "free": ["stickiness"]},
        "biased": {"model": "two_rates", "fixed": {"alpha_neg": 0.1}, "free": ["stickiness"]},
        "early": {"model": "rescorla_wagner", "first_n": 20},
        "shrunk": {"model": "rescorla_wagner", "fit": "hierarchical"},
        "shared": {"model": "rescorla_wagner", "regressors": "group"},
    }
    result = fit(
        folder,
        trials,
        models=["rescorla_wagner", "two_rates"],
        fits=fits,
        compare_first_n=[20],
        chi_squared=True,
    )
    return folder, trials, result


def test_the_table_holds_the_likelihood_of_its_parameters(compared):
    folder, trials, result = compared
    table = written(folder, "parameters")
    assert list(table.columns[:4]) == ["participant_id", "model", "alpha", "beta"]
    for row in table[table.model.isin(["rescorla_wagner", "early", "shrunk"])].itertuples():
        used = trials[row.participant_id][: 20 if row.model == "early" else None]
        assert row.nll == pytest.approx(bandit_nll(used, row.alpha, row.beta))
        assert result.parameters.at[row.participant_id, f"{row.model}.alpha"] == row.alpha


def test_criteria_come_from_maximum_likelihood_whatever_the_estimator(compared):
    people = compared[2].parameters
    assert_allclose(people["shrunk.aic"], 2 * people["rescorla_wagner.nll"] + 4)
    assert (people["shrunk.nll"] > people["rescorla_wagner.nll"]).all()
    assert {name.partition(".")[0] for name in compared[2].pooled} == {"shrunk"}
    assert people["shrunk.alpha"].std() < people["rescorla_wagner.alpha"].std()


@pytest.mark.parametrize(("n", "estimator"), [(4, "map"), (5, "hierarchical")])
def test_the_default_fit_is_hierarchical_from_five_people(tmp_path, n, estimator):
    result = fit(tmp_path, bandit_people(n, 20), {key: BANDIT[key] for key in ("models", "inputs", "starts")})
    assert set(written(tmp_path, "parameters").estimator) == {estimator}
    assert ("needs 5 people" in messages(result)) == (estimator == "map")


def test_variables_use_a_person_s_own_or_the_group_s_parameters(compared):
    _, _, result = compared
    variables, people = result.variables["sub-02"], result.parameters
    assert_allclose(variables["rescorla_wagner.learning_rate"], people.at["sub-02", "rescorla_wagner.alpha"])
    assert_allclose(variables["shared.learning_rate"], people["rescorla_wagner.alpha"].median())
    assert variables["early.rpe"].notna().all()


def test_only_nested_fits_to_the_same_trials_get_a_likelihood_ratio(compared):
    folder, _, result = compared
    tests = written(folder, "likelihood_ratios").set_index(["comparison", "model", "against"])
    against_plain = {key[:2] for key in tests.index if key[2] == "rescorla_wagner"}
    assert against_plain == {("all", "two_rates"), ("all", "sticky"), ("first_20", "two_rates")}
    statistic = 2 * (result.parameters["rescorla_wagner.nll"] - result.parameters["two_rates.nll"]).sum()
    row = tests.loc["all", "two_rates", "rescorla_wagner"]
    assert (row.statistic, row.df, row.p_chi_squared) == pytest.approx(
        (statistic, 5, stats.chi2.sf(statistic, 5))
    )
    assert np.isnan(row.p)
    assert "no p against rescorla_wagner: [recover] has no rule for outcome" in messages(result)
    factor = np.exp(result.parameters["rescorla_wagner.log_evidence"].sum()) / 0.5 ** (5 * 40)
    assert tests.loc["all", "rescorla_wagner", "chance"].p == pytest.approx(1 / factor, abs=0, rel=1e-6)
    gain = 5 * 40 * np.log(2) - result.parameters["rescorla_wagner.nll"].sum()
    assert tests.loc["all", "rescorla_wagner", "chance"].statistic == pytest.approx(2 * gain)


def test_comparison_tables(compared):
    folder, _, result = compared
    people, totals = result.parameters, written(folder, "comparison").set_index(["comparison", "model"])
    assert totals.nll["first_20", "rescorla_wagner"] == pytest.approx(people["early.nll"].sum())
    # A second copy of a model, under another estimator, would split its votes.
    assert list(totals.loc["all"].index) == ["rescorla_wagner", "two_rates", "sticky", "biased"]
    assert totals.loc["all"].protected_exceedance.sum() == pytest.approx(1)
    differences = written(folder, "differences").set_index(["comparison", "model", "against", "criterion"])
    expected = (people["two_rates.bic"] - people["rescorla_wagner.bic"]).mean()
    assert differences.difference["all", "two_rates", "rescorla_wagner", "bic"] == pytest.approx(expected)
    assert_allclose(people["two_rates.pseudo_r2"], 1 - people["two_rates.nll"] / (40 * np.log(2)))


def test_curves_average_the_choices_and_simulate_nothing_without_a_rule(compared):
    folder, trials, result = compared
    curve = written(folder, "curves").query("model == 'two_rates' and option == 'A'")
    assert_allclose(curve.observed, np.mean([table.choice == "A" for table in trials.values()], axis=0))
    assert curve.predicted.iloc[0] == pytest.approx(0.5)
    assert curve.simulated.isna().all()
    assert "no rule for outcome" in messages(result)


def test_fits_by_level_find_each_level_s_planted_rate(tmp_path):
    result = fit(
        tmp_path, estimators(), ESTIMATION, fits={"by_sd": {"model": "rescorla_wagner", "by": ["sd"]}}
    )
    assert result.parameters[["by_sd.alpha.5", "by_sd.alpha.15"]].mean().tolist() == pytest.approx(
        [0.6, 0.2], abs=0.05
    )
    rates = result.variables["sub-01"]["by_sd.learning_rate"]
    assert (
        rates[[0, 5]].tolist()
        == result.parameters.loc["sub-01", ["by_sd.alpha.5", "by_sd.alpha.15"]].tolist()
    )
    (test,) = written(tmp_path, "likelihood_ratios").itertuples()
    assert (test.model, test.df, test.n_significant) == ("by_sd", 6, 3)
    curve = written(tmp_path, "curves")
    assert_allclose(curve.simulated, curve.predicted, atol=1)


def test_a_parameter_can_vary_between_levels_while_learning_carries_on(tmp_path):
    rng, trials = np.random.default_rng(0), {}
    for person in range(5):
        pace, rewards, beliefs = ["fast", "slow"] * 15, rng.uniform(0, 100, 30), [50.0]
        for level, reward in zip(pace, rewards, strict=True):
            beliefs.append(beliefs[-1] + {"fast": 0.7, "slow": 0.2}[level] * (reward - beliefs[-1]))
        columns = {"pace": pace, "reward": rewards, "prediction": rng.normal(beliefs[:-1], 0.5)}
        trials[f"sub-{person}"] = pd.DataFrame(columns).assign(run_id="run-1", distribution=1)
    paced = {"model": "rescorla_wagner", "by": ["pace"], "vary": ["alpha"]}
    result = fit(
        tmp_path, trials, ESTIMATION, fits={"paced": paced, "pooled": paced | {"fit": "hierarchical"}}
    )
    assert_allclose(result.parameters[["paced.alpha.fast", "paced.alpha.slow"]], [[0.7, 0.2]] * 5, atol=0.02)
    assert_allclose(result.variables["sub-4"]["paced.value"], beliefs[:-1], atol=1)
    (test,) = written(tmp_path, "likelihood_ratios").itertuples()
    assert (test.model, test.against, test.df) == ("paced", "rescorla_wagner", 5)
    assert (test.agents, test.p < 0.005, hasattr(test, "p_chi_squared")) == (10, True, False)
    priors = written(tmp_path, "models").query("model == 'pooled'").set_index("parameter").population_median
    assert priors["alpha.fast"] == priors["alpha.slow"]
    curve = written(tmp_path, "curves").query("model == 'paced'")
    assert_allclose(curve.simulated, curve.observed, atol=1)
    with pytest.raises(InputError, match="alpha sets the model's first state"):
        preview(tmp_path, trials, ESTIMATION, fits={"paced": paced | {"model": "pearce_hall"}})


def test_a_check_searches_only_for_a_design_without_given_parameters(tmp_path, monkeypatch):
    monkeypatch.setattr(batches.Batch, "compute", lambda _: pytest.fail("searched"))
    trials = bandit_people(1)

    def check(settings, **sections):
        job = make_job(tmp_path, settings, **sections)
        job.only_checking = True
        job.provide(ModelInputs(trials))
        return checked(job, behaviour)[FittedBehaviour]

    assert check(BANDIT).variables["sub-01"]["rescorla_wagner.rpe"].notna().all()
    design = {
        "main": {
            "events": {"outcome": {"modulators": ["rescorla_wagner.rpe"]}},
            "contrasts": {"c": "outcome"},
        }
    }
    (tmp_path / "given.tsv").write_text("participant_id\talpha\tbeta\nsub-01\t0.5\t2\n")
    given = check(BANDIT | {"fit": "given.tsv"}, glm=design)
    assert given.parameters["rescorla_wagner.nll"].item() == pytest.approx(
        bandit_nll(trials["sub-01"], **HELD)
    )
    with pytest.raises(pytest.fail.Exception, match="searched"):
        check(BANDIT, glm=design)


def test_reset_and_missed_trials_and_rows_that_are_no_trials(tmp_path):
    trials = bandit_people(1)
    table = trials["sub-01"].assign(kind="trial", choice="A", reward=1.0)
    table.loc[1, "choice"], table.loc[2, "kind"], table.loc[39, ["choice", "reward"]] = None, "rest", ("B", 0)
    settings = {"fixed": HELD, "trials": "kind == 'trial'"}
    carried = preview(tmp_path, {"sub-01": table}, **settings)
    values = carried.variables["sub-01"]["rescorla_wagner.value"]
    assert_allclose(values[[0, 1, 2, 3, 20]], [0.5, np.nan, np.nan, 0.75, 1], atol=1e-4)
    assert "Learning carries on from run to run" in messages(carried)
    for reset in ("run", "good"):
        restarted = preview(tmp_path, {"sub-01": table}, **settings, reset=reset).variables["sub-01"]
        assert restarted["rescorla_wagner.value"][[20, 21]].tolist() == [0.5, 0.75]


def test_an_outcome_after_a_missed_estimate_teaches_only_on_request(tmp_path):
    trials = estimators(1)
    trials["sub-01"].loc[0, ["prediction", "reward"]] = None, 30
    for teaches, second in ((False, 50), (True, 40)):
        result = preview(
            tmp_path, trials, ESTIMATION, fixed={"alpha": 0.5}, scale=[0, 100], learn_without_response=teaches
        )
        assert result.variables["sub-01"]["rescorla_wagner.value"][1] == second


def test_a_first_value_far_from_the_first_estimates_is_questioned(tmp_path):
    doubt = "but the median first estimate is"
    assert doubt not in messages(preview(tmp_path, estimators(), ESTIMATION))
    assert doubt in messages(preview(tmp_path, estimators(), ESTIMATION, fixed={"initial_value": 0}))


def test_contexts_with_their_own_options_offer_only_those(tmp_path):
    table = bandit_people(1)["sub-01"]
    table["choice"] += table["run_id"]
    result = preview(tmp_path, {"sub-01": table}, inputs=BANDIT["inputs"] | {"context": "run_id"}, fixed=HELD)
    assert result.variables["sub-01"]["rescorla_wagner.probability"][[0, 20]].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("offered", ["'BA'", "'A, B'", ["'B'", "'A'"]])
def test_ways_to_give_the_options_on_offer(tmp_path, offered):
    trials = bandit_people(1)
    result = preview(
        tmp_path, trials, inputs=BANDIT["inputs"] | {"offered": offered}, options=["A", "B", "C"], fixed=HELD
    )
    assert result.parameters["rescorla_wagner.nll"].item() == pytest.approx(
        bandit_nll(trials["sub-01"], **HELD)
    )


def test_a_choice_that_is_not_among_the_stated_options_is_refused(tmp_path):
    trials = bandit_people()
    trials["sub-01"].loc[0, "choice"] = "NoResp"
    with pytest.raises(InputError, match='sub-01: "NoResp" is not among the options'):
        preview(tmp_path, trials, options=["A", "B"])


def test_bad_fits_are_flagged_and_a_person_without_responses_is_left_out(tmp_path):
    trials = bandit_people(3)
    trials["sub-01"] = trials["sub-01"].assign(choice=["A", "B"] * 20, reward=1.0)
    trials["sub-02"]["choice"] = None
    result = fit(tmp_path, trials, compare_first_n=[10])
    flags = written(tmp_path, "parameters").set_index("participant_id")["flags"]
    assert "chance" in flags["sub-01"]
    assert "on_bound" in flags["sub-01"]
    assert "no better than chance for 1 of 2: sub-01" in messages(result)
    assert "too few responses: sub-02" in messages(result)
    assert result.parameters.loc["sub-02"].isna().all()
    assert result.variables["sub-02"].isna().all(axis=None)


def test_only_the_batch_whose_trials_changed_is_fitted_again(tmp_path, monkeypatch):
    trials, sizes, original = bandit_people(3, n=20), [], batches.fit_likelihood
    monkeypatch.setattr(batches, "_PEOPLE_PER_BATCH", 2)
    monkeypatch.setattr(
        batches, "fit_likelihood", lambda *given: sizes.append(len(given[1])) or original(*given)
    )
    first = fit(tmp_path, trials)
    table = (tmp_path / "out/behaviour/parameters.tsv").read_bytes()
    fit(tmp_path, dict(reversed(trials.items())))
    assert (tmp_path / "out/behaviour/parameters.tsv").read_bytes() == table
    trials["sub-02"].loc[3, "reward"] = 1 - trials["sub-02"].loc[3, "reward"]
    changed = (
        fit(tmp_path, trials).parameters["rescorla_wagner.nll"] != first.parameters["rescorla_wagner.nll"]
    )
    assert sizes == [2, 1, 2]
    assert changed.tolist() == [False, True, False]


def test_fits_that_differ_only_in_name_or_estimator_share_one_search(tmp_path, monkeypatch):
    fits = {"twin": {"model": "rescorla_wagner"}, "mode": {"model": "rescorla_wagner", "fit": "map"}}
    asked, compute = [], batches.Batch.compute
    monkeypatch.setattr(batches.Batch, "compute", lambda own: asked.append(own.estimator) or compute(own))
    result = fit(tmp_path, bandit_people(2, n=20), fits=fits)
    assert asked == ["mle", "map"]
    assert result.parameters["twin.alpha"].equals(result.parameters["rescorla_wagner.alpha"])


def test_a_user_s_model_runs_in_workers_and_is_refitted_when_its_file_changes(tmp_path):
    file = Path(shutil.copy(Path(__file__).parent / "real" / "range_model.py", tmp_path))
    trials, settings = bandit_people(2, n=20), BANDIT | RANGE
    settings["fits"] = {"held": {"model": RANGE["models"][0], "fixed": {"alpha_range": 0}}}
    parallel = fit_behaviour(make_job(tmp_path, settings, Workers(2)), trials)
    serial = fit_behaviour(job_with(make_job(tmp_path, settings).analysis), trials)
    pd.testing.assert_frame_equal(parallel.parameters, serial.parameters, check_exact=True)
    file.write_text(file.read_text().replace("return state.q", "return 0 * state.q"))
    assert_allclose(fit(tmp_path, trials, settings).parameters["range_adaptation.nll"], 20 * np.log(2))
    file.write_text(file.read_text().replace("p.alpha_range", "p.alpha_rnge"))
    with pytest.raises(InputError, match=r"range_adaptation: .*range_model.py, line 25: AttributeError"):
        fit(tmp_path, trials, settings)


def test_parameters_from_a_table_are_joined_by_person(tmp_path):
    trials, file = bandit_people(2), tmp_path / "given.tsv"
    file.write_text("participant_id\talpha\tbeta\n02\t0.2\t3\nsub-01\t0.6\t1\n")
    result = fit(tmp_path, trials, fit="given.tsv")
    expected = [bandit_nll(trials["sub-01"], 0.6, 1), bandit_nll(trials["sub-02"], 0.2, 3)]
    assert_allclose(result.parameters["rescorla_wagner.nll"], expected)
    shutil.copy(tmp_path / "out/behaviour/parameters.tsv", file)
    assert_allclose(preview(tmp_path, trials, fit="given.tsv").parameters["rescorla_wagner.nll"], expected)
    for text, message in (
        ("alpha\tbeta\nsub-01\t0.6\t1", "exactly one row for sub-02"),
        ("alpha\tbeta\nsub-01\t0.6\t1\nsub-02\t1.6\t1", "alpha of sub-02 is 1.6"),
        ("alpha\nsub-01\t0.6", 'no column "beta"'),
        ("alpha\tbeta\tstickiness\nsub-01\t0.6\t1\t1\nsub-02\t0.6\t1\t1", 'Add "stickiness" to `free`'),
    ):
        file.write_text(f"participant_id\t{text}\n")
        with pytest.raises(InputError, match=message):
            preview(tmp_path, trials, fit="given.tsv")


def test_a_sweep_changes_one_parameter_and_keeps_the_others(tmp_path, compared):
    _, trials, result = compared
    analysis = make_job(tmp_path, BANDIT).analysis
    traced = trace_plan(analysis.fits["rescorla_wagner"], trials, result.parameters, {"alpha": 0.25})[
        "sub-03"
    ]
    expected = bandit_nll(trials["sub-03"], 0.25, result.parameters.at["sub-03", "rescorla_wagner.beta"])
    assert -np.log(traced["rescorla_wagner.probability"]).sum() == pytest.approx(expected)
