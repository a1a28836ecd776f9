"""The sequential investment task: its states, its market, and when each event happens."""

import numpy as np
import pandas as pd

from trialwise.arrays import Floats, Ints
from trialwise.simulate import Timing

TASK = "invest"
RUNS, ROUNDS_PER_RUN, TRIALS_PER_ROUND = 8, 10, 3
TRIALS_PER_RUN = ROUNDS_PER_RUN * TRIALS_PER_ROUND
BETS = (0, 1, 2, 3)
STATES = (1, 2, 3, 4, 5, 6, 7)
NO_STATE = 0
TR_S = 2.38

# By state. The paper's text gives state 1 and the sign of each expected value; the rest is ours.
WIN_PROBABILITY = np.array([0.4, 0.3, 0.4, 0.9, 0.3, 0.6, 0.4])
_MEAN_WIN = np.array([0.20, 0.40, 0.10, 0.40, 0.05, 0.20, 0.15])
_MEAN_LOSS = np.array([-0.10, -0.20, -0.20, -0.10, -0.05, -0.20, -0.20])
_MARKET_SD = 0.02

_LAST_FORK, _BEST_STATE, _HIGH_BET = 3, 4, 2
_JUDGED_ROUNDS, _ROUNDS_TO_PASS = 10, 7
_CHOICE_S, _ANTICIPATION_S, _TRANSITION_S, _RATING_S = 3.0, 0.5, 2.7, 4.0
_OUTCOME_S = (3.0, 5.0)
_LEAD_IN_S, _LEAD_OUT_S = 6.0, 16.0

EVENT_COLUMNS = {
    "trial_type": "choice, anticipation, outcome and counterfactual, or else missed; then transition, or "
    "after a round's third trial feedback. Seven rating rows follow the end of the scan.",
    "state": "On choice and missed rows, the trial's state. On rating rows, the state that is rated. 1 to 7.",
    "bet": "On choice rows, the amount invested: 0 to 3 euros.",
    "market": "On choice rows, the market change that followed, as a fraction. The outcome is bet * market.",
    "rating": "On rating rows, how often the state wins, from 1 (never) to 5 (very often).",
}


def draw_market(state: Ints, rng: np.random.Generator) -> Floats:
    """Draw a market change in each of these states, from its mixture of two Gaussians."""
    wins = rng.random(state.shape) < WIN_PROBABILITY[state - 1]
    return rng.normal(np.where(wins, _MEAN_WIN[state - 1], _MEAN_LOSS[state - 1]), _MARKET_SD).round(4)


def next_state(state: Ints, bet: Floats) -> Ints:
    """Return where each bet leads. A missed trial stakes nothing, and so takes the low road.

    >>> next_state(np.array([1, 1, 2, 3, 3, 4]), np.array([2, 1, 3, 3, np.nan, 3])).tolist()
    [2, 3, 4, 6, 7, 0]
    """
    return np.where(state <= _LAST_FORK, 2 * state + np.where(bet >= _HIGH_BET, 0, 1), NO_STATE)


def is_learner(trials: pd.DataFrame) -> bool:
    """Whether someone reached state 4 and bet at least 2 there, in 7 or more of their last 10 rounds."""
    last = trials.tail(_JUDGED_ROUNDS * TRIALS_PER_ROUND)
    return bool(((last["state"] == _BEST_STATE) & (last["bet"] >= _HIGH_BET)).sum() >= _ROUNDS_TO_PASS)


def time_trials(trials: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, Timing]:
    """Add to one run's trials each phase's onset, to the millisecond. A missed trial keeps its length."""
    outcome_s, counterfactual_s = rng.uniform(*_OUTCOME_S, (2, len(trials)))
    phases = {
        "choice": _CHOICE_S,
        "anticipation": _ANTICIPATION_S,
        "outcome": outcome_s,
        "counterfactual": counterfactual_s,
        "transition": _TRANSITION_S,
    }
    lengths = np.column_stack(np.broadcast_arrays(*phases.values()))
    ends = _LEAD_IN_S + lengths.cumsum().reshape(lengths.shape)
    onsets = (ends - lengths).round(3)
    timed = trials.assign(**{f"{phase}_onset": onsets[:, place] for place, phase in enumerate(phases)})
    return timed, Timing(TR_S, int(np.ceil((ends[-1, -1] + _LEAD_OUT_S) / TR_S)), TR_S / 2)


def log_events(trials: pd.DataFrame, ratings: Floats, timing: Timing) -> pd.DataFrame:
    """Return the BIDS events of one run's timed trials, and of the ratings that follow the scan."""
    phases = ["choice", "anticipation", "outcome", "counterfactual", "transition"]
    onsets = trials[[f"{phase}_onset" for phase in phases]].to_numpy()
    durations = np.diff(onsets, append=onsets[:, -1:] + _TRANSITION_S).round(6)
    missed = trials["bet"].isna().to_numpy()
    kinds = np.tile(np.array(phases, dtype=object), (len(trials), 1))
    kinds[missed, 0] = "missed"
    kinds[trials["state"].to_numpy() > _LAST_FORK, -1] = "feedback"
    shown = np.ones(kinds.shape, dtype=bool)
    shown[missed, 1:-1] = False
    opens_trial = np.arange(len(phases)) == 0
    seen = {"onset": onsets, "duration": durations, "trial_type": kinds} | {
        name: np.where(opens_trial, trials[[name]], np.nan) for name in ("state", "bet", "market")
    }
    rated = {
        "onset": (timing.n_volumes * timing.tr + _RATING_S * np.array(STATES)).round(6),
        "duration": _RATING_S,
        "trial_type": "rating",
        "state": STATES,
        "rating": ratings,
    }
    parts = [pd.DataFrame({name: column[shown] for name, column in seen.items()}), pd.DataFrame(rated)]
    return pd.concat(parts, ignore_index=True).astype({"state": "Int64", "bet": "Int64"})
