"""Each family of models against other implementations' numbers, closed forms, or trials worked by hand."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from tests.behaviour.support import run_model
from trialwise.behaviour import (
    BUILT_IN_MODELS,
    LogNormal,
    Task,
    Wiener,
    build_history,
    built_in_model,
    describe_task,
    fit_likelihood,
    fit_posterior,
)
from trialwise.errors import InputError
from trialwise.report.methods.learning import _MODELS
from trialwise.report.methods.references import references
from trialwise.simulate.tasks import TASKS, simulate_task

BINARY = Task(options=("0", "1"))
PAIR = {"choice": ["A", "A", "B"], "outcome": [1, 0, 1], "forgone": [0, 1, None]}
# The 320 binary inputs of the HGF Toolbox's demonstration.
EVENTS = [
    int(bit)
    for bit in f"{0xF7FBBFFF7F0480050043DC96FCF7A2DF5D4485020CFBEF7710C4280AFA59FA1673B36D0904100880:b}"
]


def test_every_model_has_a_task_and_words_for_the_methods_with_their_reference():
    assert set(BUILT_IN_MODELS) == set(TASKS) == set(_MODELS)
    assert all(references(text) for text in _MODELS.values() if "(" in text)


def test_hgf_gives_the_canonical_trajectory():
    """Trials 100, 200 and 320 of canonical_binary3level.csv in HierarchicalGaussianFiltering.jl (MIT)."""
    trace = run_model("hgf", {"outcome": EVENTS}, Task(), omega=-2.5)[0].loc[[99, 199, 319]]
    ours = [
        trace.value,
        trace.epsilon2,
        trace.epsilon3,
        1 / trace.precision2,
        1 / trace.precision3,
        trace.volatility,
    ]
    theirs = [
        [0.73216, 0.23585, -0.059971, 0.88055, 0.53007, 0.94536],
        [0.2719, -0.24078, -0.04692, 0.88554, 0.41528, 0.94731],
        [0.10978, -0.13148, -0.02953, 1.1976, 0.38403, 0.9271],
    ]
    assert_allclose(np.transpose(ours), theirs, atol=5e-5)


def test_the_bayesian_learner_follows_optlearner():
    """Michael Waskom's port of the authors' code, on its own finer grid."""
    trace = run_model("bayesian_volatility", {"outcome": EVENTS}, Task())[0].loc[[10, 99, 199, 319]]
    assert_allclose(trace.value, [0.8020, 0.6497, 0.3554, 0.2141], atol=0.004)
    assert_allclose(trace.volatility, [-5.511, -4.525, -4.462, -4.843], atol=0.04)


def test_volatile_kalman():
    # The step has variance 0.5 + 0.5 = 1, so the mean moves to 0.5, the gain is 2/3 and the variance 1/3.
    held = {"volatility_rate": 0.6, "initial_volatility": 0.5, "noise": 0.5}
    trace, _ = run_model("volatile_kalman", {"outcome": [1, 0]}, Task(), **held)
    volatility = 0.5 + 0.6 * (0.25 + 1 / 3 + 0.5 - 2 * 0.5 / 3 - 0.5)
    assert_allclose(trace.value, [0.5, expit(0.5)])
    assert_allclose(trace.volatility, [0.5, volatility])
    assert_allclose(trace.learning_rate, [1, math.sqrt(1 / 3 + volatility)])


def test_an_observer_learns_after_a_missed_choice_and_weighs_magnitudes():
    table = {"choice": [1, None, 0], "winner": EVENTS[:3], "magnitude": [(1, 1), (1, 1), (3, 1)]}
    trace, nll = run_model("hgf", table, BINARY, omega=-2.5, beta=1)
    assert_allclose(trace.belief, [0.5, 0.61499, 0.6939], atol=1e-5)
    assert trace.value.isna().tolist() == [False, True, False]
    assert nll == pytest.approx(-math.log(0.5 * 3 * 0.3061 / (3 * 0.3061 + 0.6939)), abs=1e-4)


def test_change_point():
    """The first trials of the helicopter data, with the authors' values."""
    table = {"response": [159.4737, 77], "outcome": [44, 92], "sd": 25}
    held = {"hazard": 0.1, "sigma": 9}
    trace, _ = run_model("change_point", table, Task((0, 300)), **held, truncated=1, initial_value=159.4737)
    assert_allclose(trace.change_point_probability, [0.8718048, 0.05308904], atol=1e-6)
    assert_allclose(trace.relative_uncertainty, [0.5, 0.6050552], atol=1e-6)
    anchored, _ = run_model("change_point", table, Task((0, 300)), **held, anchoring=1)
    density = stats.norm.pdf(92 - 77, scale=25 / math.sqrt(1 - 0.6050552))
    assert anchored.change_point_probability[1] == pytest.approx(0.1 / (0.1 + 270 * density), abs=1e-6)


@pytest.mark.parametrize("states", [["X", "Y"], ["Y", "X"]])
def test_two_step_however_its_states_are_named(states):
    table = {
        "first": [0, 0, 1],
        "state": [states[0], states[0], states[1]],
        "second": [1, 1, None],
        "outcome": [1, 0, 0],
    }
    held = {"alpha": 0.5, "lam": 0.4, "beta_mb": 2, "beta_mf": 3, "beta2": 4, "stickiness": 0.1}
    trace, nll = run_model("two_step", table, Task(options=("0", "1"), states=("X", "Y")), **held)
    assert_allclose(trace.rpe1, [0, 0.5 - 0.2, np.nan])
    assert_allclose(trace.rpe2, [1, -0.5, np.nan])
    assert_allclose(trace.planned_minus_cached[:2], [0, 0.35 - 0.2])
    firsts = 0.5 * expit(2 * 0.4 * 0.5 + 3 * 0.2 + 0.1) * expit(-(2 * 0.4 * 0.25 + 3 * 0.25 + 0.1))
    assert nll == pytest.approx(-math.log(firsts * 0.5 * expit(4 * 0.5)))


def test_forgetting_with_lapses_and_a_side_bias():
    table = {"choice": ["A", "B", "A"], "outcome": [1, 0, 1], "side": [1, -1, 1]}
    trace, _ = run_model("forgetting", table, alpha=0.5, forgetting=0.2, beta=2, lapse=0.1, side_bias=0.3)
    assert_allclose(trace.value, [0.5, 0.5, 0.7])
    assert_allclose(trace.probability, 0.05 + 0.9 * expit([-0.3, -0.5 - 0.3, 2 * 0.45 - 0.3]))


def test_confirmation_bias():
    trace, _ = run_model("confirmation_bias", PAIR, alpha_confirm=0.5, alpha_disconfirm=0.2, beta=1)
    assert_allclose(trace.value, [0.5, 0.75, 0.4])
    assert_allclose(trace.unchosen_value, [0.5, 0.25, 0.6])
    assert_allclose(trace.forgone_rpe, [-0.5, 0.75, np.nan])


def test_relative_value():
    table = {"choice": ["A", "B", "A"], "outcome": [-1, 0, 0], "forgone": [0, None, None]}
    rates = {"alpha_chosen": 0.5, "alpha_unchosen": 0.2, "alpha_context": 0.4}
    trace, _ = run_model("relative_value", table, Task((-1, 1), ("A", "B")), **rates, beta=1)
    assert_allclose(trace.context_value, [0, -0.2, -0.2 + 0.4 * (-0.25 + 0.2)])
    assert_allclose(trace.rpe, [-1, 0.2, 0.22 + 0.5])


def test_hidden_state():
    trace, _ = run_model("hidden_state", PAIR, switch=0.1, reliability=0.8, beta=1)
    posterior = 0.74 * 0.2 / (0.74 * 0.2 + 0.26 * 0.8)
    assert_allclose(trace.value, [0.5, 0.74, 1 - (0.9 * posterior + 0.1 * (1 - posterior))])
    assert_allclose(trace["update"][:2], [0.3, posterior - 0.74])
    assert_allclose(trace.rpe[:2], [0.5, -(0.74 * 0.8 + 0.26 * 0.2)])


def test_kalman():
    held = {"drift_sd": 2, "noise_sd": 4, "initial_sd": 4, "decay": 0.5, "bonus": 1, "beta": 0.1}
    trace, _ = run_model(
        "kalman", {"choice": ["A", "A"], "outcome": [70, 40]}, Task((0, 100), ("A", "B")), **held
    )
    assert_allclose(trace.value, [50, 55])
    assert_allclose(trace.learning_rate, [0.5, 6 / 22])
    assert_allclose(trace.total_uncertainty**2, [32, 6 + 8])
    assert trace.probability[1] == pytest.approx(expit(0.1 * (5 + math.sqrt(6) - math.sqrt(8))))


def test_go_nogo():
    table = {"choice": [1, 0, 0], "outcome": [-1, 1, 0], "context": ["a", "b", "a"]}
    held = {"alpha": 0.5, "beta": 2, "go_bias": 0.4, "pavlovian": 0.3, "lapse": 0.1}
    trace, _ = run_model("go_nogo", table, Task((-1, 1), ("0", "1")), **held)
    assert_allclose(trace.cue_value, [0, 0, -0.5])
    assert_allclose(trace.probability, 0.05 + 0.9 * expit([0.4, -0.4, 1 - 0.4 + 0.3]))


def test_temporal_difference_moves_the_error_to_the_cue():
    trace, _ = run_model("temporal_difference", {"outcome": [1, 1, 1, 0]}, Task(), alpha=0.5, discount=0.8)
    assert_allclose(trace.rpe, [1, 0.5, 0.25, -0.875])
    assert_allclose(trace.cue_rpe, [0, 0, 0.8 * 0.2, 0.8 * 0.4])


@pytest.mark.parametrize("unit", [1, 50])
def test_a_conditioned_response_has_its_own_unit_and_a_trial_without_one_teaches(unit):
    table = {"outcome": [1, 1, 0], "response": [2 * unit, None, 7 * unit]}
    held = {"alpha": 0.5, "steps": 1, "intercept": unit, "value_weight": 4 * unit, "sigma": unit}
    trace, nll = run_model("temporal_difference", table, Task(sizes={"response": unit}), **held)
    assert_allclose(trace.value, [0, 0.5, 0.75])
    assert nll == pytest.approx(-stats.norm.logpdf([2, 7], [1, 4]).sum() + 2 * math.log(unit))


def test_associability():
    held = {
        "kappa": 0.5,
        "eta": 0.4,
        "intercept": 0.1,
        "value_weight": 2,
        "associability_weight": 1,
        "sigma": 0.5,
    }
    trace, nll = run_model("associability", {"outcome": [1, 0, 0], "response": [2, 2, None]}, Task(), **held)
    assert_allclose(trace.value[:2], [0.5, 0.75])
    assert_allclose(trace.associability[:2], [1, 0.8])
    assert nll == pytest.approx(-stats.norm.logpdf(2, [2.1, 2.4], 0.5).sum())


@pytest.mark.parametrize(
    ("name", "cues", "held", "other", "offer"),
    [
        ("prospect", {"gain": 16, "loss": 9, "certain": 1}, {"rho": 0.5, "loss_aversion": 2}, 1, -1),
        ("prospect", {"gain": 0, "loss": 16, "certain": -9}, {"rho": 0.5, "loss_aversion": 2}, -6, -4),
        (
            "ambiguity",
            {"amount": 25, "probability": 0.5, "ambiguity": 0.5, "safe": 4},
            {"rho": 0.5, "ambiguity_aversion": 0.8},
            2,
            1.5,
        ),
        ("hyperbolic", {"sooner": 6, "later": 9, "delay": 20, "sooner_delay": 5}, {"k": 0.1}, 4, 3),
        ("exponential", {"sooner": 4, "later": 9, "delay": 20}, {"k": 0.05}, 4, 9 / math.e),
        ("effort", {"reward": 6, "effort": 4, "baseline": 1}, {"k": 0.25}, 1, 2),
    ],
)
def test_offers(name, cues, held, other, offer):
    trace, _ = run_model(name, {"choice": [1, 0], **cues}, BINARY, **held, beta=0.7)
    assert_allclose(trace.value, offer)
    assert_allclose(trace.chosen_value, [offer, other])
    assert_allclose(trace.probability, expit([0.7 * (offer - other), 0.7 * (other - offer)]))


@pytest.mark.parametrize(("v", "a", "w"), [(1.2, 1.5, 0.4), (-3, 2.5, 0.8), (0.01, 0.7, 0.1)])
def test_the_wiener_density_and_draws_have_the_closed_form_share_and_mean_time(v, a, w):
    share = -np.expm1(-2 * v * a * w) / -np.expm1(-2 * v * a)
    mean = (a * share - a * w) / v  # by Wald's identity
    t = np.geomspace(1e-4, 30, 20_000)
    lower, upper = (np.exp(Wiener().log_density(choice, t + 0.3, v, a, 0.3, w)) for choice in (0, 1))
    assert_allclose(np.trapezoid([upper, lower, t * (lower + upper)], t), [share, 1 - share, mean], rtol=1e-5)
    choice, rt = Wiener().draw(np.random.default_rng(0), *np.repeat([[v], [a], [0.3], [w]], 4000, axis=1))
    assert choice.mean() == pytest.approx(share, abs=4 * np.sqrt(share * (1 - share) / 4000))
    assert (
        stats.kstest(rt - 0.3, lambda x: np.interp(x, t, np.cumsum((lower + upper) * np.gradient(t)))).pvalue
        > 0.001
    )


def test_the_diffusion_models_set_the_drift():
    held = {"drift": 2, "boundary": 1.5, "non_decision": 0.3, "start": 0.4}
    table = {"choice": [1, 0, 1], "rt": [0.8, None, 0.6], "outcome": [1, 0, 1], "evidence": [0, 0.25, 0.5]}
    expected = -Wiener().log_density(1, np.array([0.8, 0.6]), np.array([0, 1]), 1.5, 0.3, 0.4).sum()
    assert run_model("diffusion", table, BINARY, **held)[1] == pytest.approx(expected)
    # The choice without a time is not scored, but it teaches.
    assert run_model("rl_diffusion", table, BINARY, alpha=0.5, **held)[1] == pytest.approx(expected)
    with pytest.raises(InputError, match="must be in seconds"):
        run_model("diffusion", pd.DataFrame(table).assign(rt=700), BINARY, **held)


def test_the_log_normal_density():
    assert LogNormal().log_density(0.7, -0.2, 0.4) == pytest.approx(
        stats.lognorm.logpdf(0.7, 0.4, scale=math.exp(-0.2))
    )


@pytest.mark.parametrize("name", ["prospect", "ambiguity"])
def test_pence_and_pounds_give_the_same_estimates_and_evidence(name):
    table, found = simulate_task(name, 1, 40).trials, []
    kind = built_in_model(name, table)
    for unit in (1, 100):
        own = table.assign(**table.filter(["gain", "loss", "certain", "amount", "safe"]) * unit)
        model = kind(describe_task(kind, [own]))
        fits = fit_likelihood(model, histories := [build_history(model, own)], starts=2)
        found.append([*fit_posterior(model, histories, fits, starts=2)[0].values, fits[0].log_evidence])
    assert_allclose(*found, rtol=1e-3)
