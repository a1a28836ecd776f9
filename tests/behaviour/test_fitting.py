"""Estimates, errors and evidence, against closed forms, SciPy, and sums over a grid."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from tests.behaviour.support import bandit_nll, bandit_person
from trialwise.behaviour import (
    EstimationModel,
    Likelihood,
    Parameter,
    Prior,
    Softmax,
    Task,
    build_history,
    built_in_model,
    fit_hierarchical,
    fit_likelihood,
    fit_posterior,
    select_models,
)
from trialwise.behaviour.comparison import beats_chance
from trialwise.behaviour.fitting.search import minimise, spread_starts
from trialwise.behaviour.inputs.scale import round_scale

LEARNER = built_in_model("rescorla_wagner", ["choice"])(Task(options=("A", "B")))


def histories(tables, model=LEARNER):
    return [build_history(model, table.rename(columns={"reward": "outcome"})) for table in tables]


@pytest.fixture(scope="module")
def person():
    table = bandit_person(3, n=160)
    return table, fit_likelihood(LEARNER, histories([table]), starts=4)[0]


def test_maximum_likelihood_equals_scipy_s(person):
    table, fit = person
    peer = optimize.minimize(lambda x: bandit_nll(table, *x), [0.3, 5], bounds=[(0, 1), (0, 100)])
    assert fit.estimate.nll == pytest.approx(peer.fun, abs=1e-6)
    assert_allclose(fit.estimate.values, peer.x, rtol=1e-3)
    assert fit.estimate.converged
    assert (fit.aic, fit.bic) == pytest.approx((2 * peer.fun + 4, 2 * peer.fun + 2 * np.log(160)))
    assert fit.chance_nll == pytest.approx(160 * np.log(2))


def log_prior(alpha, beta):
    return stats.beta.logpdf(alpha, 1.1, 1.1) + stats.gamma.logpdf(beta, 1.2, scale=5)


def test_posterior_mode_equals_scipy_s(person):
    table, fit = person
    (estimate,) = fit_posterior(LEARNER, histories([table]), [fit], starts=2)
    peer = optimize.minimize(
        lambda x: bandit_nll(table, *x) - log_prior(*x), [0.3, 5], bounds=[(0.01, 0.99), (0.1, 100)]
    )
    assert_allclose(estimate.values, peer.x, rtol=1e-3)
    assert not any(estimate.on_prior)


def test_laplace_evidence_is_near_the_integral(person):
    table, fit = person
    alpha, beta = np.meshgrid(np.arange(0.005, 1, 0.01), np.arange(0.05, 20, 0.1))
    integral = special.logsumexp(log_prior(alpha, beta) - bandit_nll(table, alpha, beta)) + np.log(0.001)
    assert fit.log_evidence == pytest.approx(integral, abs=0.1)


class Constant(EstimationModel):
    feedback = ()
    parameters = {"mean": Parameter(-100, 100), "unused": Parameter(0, 1)}  # noqa: RUF012

    def predict(self, p, state, trial):
        return p.mean

    def learn(self, p, state, trial):
        return {"value": p.mean}


def test_standard_errors_of_a_normal_sample_and_a_parameter_without_effect():
    sample = np.random.default_rng(0).normal(20, 4, 50)
    table = pd.DataFrame({"response": sample})
    model, without = Constant(Task(scale=(0, 100))), Constant(Task(scale=(0, 100)), fixed={"unused": 0})
    (fit,), (smaller,) = (
        fit_likelihood(item, histories([table], item), starts=2) for item in (model, without)
    )
    assert_allclose(fit.estimate.values[::2], [sample.mean(), sample.std()], rtol=1e-5)
    assert_allclose(fit.estimate.errors, sample.std() / np.sqrt([50, np.nan, 100]), rtol=1e-3)
    assert fit.idle == [False, True, False]
    assert (fit.aic, fit.log_evidence) == pytest.approx((smaller.aic, smaller.log_evidence), abs=1e-4)
    assert fit.chance_nll == pytest.approx(fit.estimate.nll)


def test_hierarchical_fit_finds_a_planted_population_and_shrinks_as_theory_says():
    rng, model = np.random.default_rng(0), Constant(Task(scale=(0, 100)), fixed={"unused": 0, "sigma": 40})
    samples = rng.normal(0, 20, (300, 1)) + rng.normal(0, 40, (300, 4))
    trials = histories([pd.DataFrame({"response": sample}) for sample in samples], model)
    estimates, population = fit_hierarchical(model, trials, fit_likelihood(model, trials, starts=1))
    # The error of a mean of four has the population's variance, so estimates shrink by a half.
    slope = np.polyfit(samples.mean(axis=1), [estimate.values[0] for estimate in estimates], 1)[0]
    assert slope == pytest.approx(0.5, abs=0.1)
    assert (population.low[0], population.high[0]) == pytest.approx((-39, 39), abs=8)
    assert population.converged


def test_a_fit_is_the_same_bit_for_bit_in_any_company():
    trials = histories([bandit_person(seed, n) for seed, n in ((1, 30), (2, 50), (3, 41))])
    together = fit_likelihood(LEARNER, trials, starts=3)
    assert repr(fit_likelihood(LEARNER, trials[::-1], starts=3)[::-1]) == repr(together)
    assert repr(fit_likelihood(LEARNER, trials[:1], starts=3)) == repr(together[:1])


def test_random_choices_are_rarely_better_than_chance_and_a_learner_s_are(person):
    fits = fit_likelihood(LEARNER, histories([bandit_person(seed, beta=0) for seed in range(40)]), starts=3)
    assert sum(beats_chance(LEARNER, fit) for fit in fits) <= 4
    assert any(any(fit.estimate.on_bound) for fit in fits)
    assert beats_chance(LEARNER, person[1])


def test_an_estimate_that_the_trials_say_little_about_rests_on_its_prior():
    model = type(LEARNER)(LEARNER.task, fixed={"beta": 0.01})
    trials = histories([bandit_person(0)], model)
    assert fit_posterior(model, trials, fit_likelihood(model, trials, starts=2), starts=2)[0].on_prior == [
        True
    ]


def test_search_solves_bounded_least_squares_as_scipy_does():
    rng = np.random.default_rng(0)
    matrices, targets = rng.normal(size=(30, 6, 4)) * [1, 3, 10, 30], rng.normal(size=(30, 6)) * 10

    def objective(points, problems):
        return 0.5 * (((matrices[problems] @ points[..., None])[..., 0] - targets[problems]) ** 2).sum(axis=1)

    found = minimise(objective, np.tile(spread_starts(1, 4, seed=0), (30, 1, 1)))
    peers = [
        optimize.lsq_linear(*problem, bounds=(0, 1), method="bvls")
        for problem in zip(matrices, targets, strict=True)
    ]
    assert_allclose(found.values, [peer.cost for peer in peers], atol=1e-6)
    assert found.converged.all()


@given(st.floats(0, 1), st.floats(-50, 50), st.floats(0.01, 100), st.booleans())
def test_search_coordinates_cover_the_bounds_and_invert(unit, low, width, log):
    parameter = Parameter(low, low + width, log=log)
    value = parameter.from_unit(np.array([0, unit, 1]))
    assert value[[0, 2]].tolist() == [low, low + width]
    assert parameter.to_unit(value)[1] == pytest.approx(unit, abs=1e-8)


@pytest.mark.parametrize(
    ("prior", "peer"),
    [
        (Prior("beta", 2, 3), stats.beta(2, 3, 1, 8)),
        (Prior("gamma", 1.2, 5), stats.gamma(1.2, scale=5)),
        (Prior("normal", 2, 3), stats.norm(2, 3)),
    ],
)
def test_priors_equal_scipy_s(prior, peer):
    parameter, values = Parameter(1, 9, prior=prior), np.array([1.5, 4, 8])
    assert_allclose(parameter.log_prior(values), peer.logpdf(values))
    drawn = parameter.draw(2000, np.random.default_rng(0))
    assert (
        stats.kstest((peer.cdf(drawn) - peer.cdf(1)) / (peer.cdf(9) - peer.cdf(1)), "uniform").pvalue > 0.001
    )


@given(st.floats(-1e4, 1e4), st.floats(1e-3, 1e4))
def test_a_rounded_scale_stays_near_the_data(low, span):
    assert round_scale(low, low + span) == pytest.approx((low, low + span), abs=0.4501 * span)


def test_model_selection_equals_spm(spm_reference):
    for case in json.loads((spm_reference / "bms.json").read_text())["cases"]:
        result = select_models(np.array(case["log_evidence"]))
        assert_allclose(result.counts, case["alpha"], atol=1e-10)
        assert_allclose(result.frequency, case["exp_r"], atol=1e-10)
        assert_allclose(result.omnibus_risk, case["bor"], atol=1e-10)
        # Beyond two models SPM counts a million draws, with an SE of up to 5e-4.
        tolerance = 1e-10 if len(case["alpha"]) == 2 else 5e-4
        assert_allclose(result.exceedance, case["xp"], atol=tolerance)
        assert_allclose(result.protected_exceedance, case["pxp"], atol=tolerance)


@pytest.mark.parametrize("n_people", [1, 12, 2000])
def test_stacked_selections_are_separate_and_exact_for_two_models(n_people):
    evidence = np.random.default_rng(0).normal(0, 3, (2, 3, n_people, 2))
    result = select_models(evidence)
    assert_allclose(result.protected_exceedance[1, 2], select_models(evidence[1, 2]).protected_exceedance)
    assert_allclose(
        result.exceedance[..., 0], stats.beta.sf(0.5, *np.moveaxis(result.counts, -1, 0)), atol=1e-9
    )


def test_a_search_is_as_good_as_the_best_of_its_starts_alone():
    """Optima lie close together, so a start that passes near a better one may still end lower."""
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (40, 2))

    def rippled(points, problems):
        return (20 * (points - 0.5) ** 2 + 0.3 * np.sin(120 * points + phases[problems])).sum(axis=1)

    starts = np.tile(spread_starts(20, 2, seed=0), (len(phases), 1, 1))
    apart = minimise(lambda points, rows: rippled(points, rows // 20), starts.reshape(-1, 1, 2))
    assert_allclose(minimise(rippled, starts).values, apart.values.reshape(-1, 20).min(axis=1), atol=1e-6)


def test_contexts_of_any_lengths_add_up_whoever_else_is_in_the_batch():
    model = LEARNER
    layouts = [[60], [5, 30, 4, 6, 15], [1, 1, 1], [9, 10, 9]]
    tables = [
        bandit_person(seed, sum(sizes)).assign(context=np.repeat(np.arange(len(sizes)), sizes))
        for seed, sizes in enumerate(layouts)
    ]
    histories = [build_history(model, table.assign(outcome=table["reward"])) for table in tables]
    people, values = np.array([3, 1, 0, 2, 1]), np.random.default_rng(0).uniform(0, [1, 9], (5, 2))
    for person, row, nll in zip(people, values, Likelihood(model, histories)(values, people), strict=True):
        assert nll == pytest.approx(
            sum(bandit_nll(own, *row) for _, own in tables[person].groupby("context"))
        )
        assert nll == Likelihood(model, [histories[person]])(row[None], np.array([0]))


def test_many_short_contexts_take_little_more_memory_than_one():
    def peak(size):
        table = bandit_person(0, 200).assign(context=np.arange(200) // size)
        likelihood = Likelihood(LEARNER, histories([table]))
        tracemalloc.start()
        likelihood(np.full((10_000, 2), 0.5), np.zeros(10_000, dtype=int))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1) < 2 * peak(200)


def test_a_choice_against_huge_odds_keeps_a_finite_likelihood():
    odds = np.array([[0, 0, 0, 0], [5000, 5000, 1, -np.inf]])
    with np.errstate(over="ignore"):
        found = Softmax().log_density(np.array([0, 1, 1, 0]), odds)
    assert found.tolist() == pytest.approx([-5000, 0, -np.log1p(np.exp(-1)), 0])
