"""Comparisons between maximum-likelihood fits to the same trials."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import special

from trialwise.arrays import Floats
from trialwise.behaviour.fitting.estimators import PersonFit
from trialwise.behaviour.fitting.problems import Problem, distinct
from trialwise.behaviour.fitting.solutions import Solution
from trialwise.behaviour.models.base import Model
from trialwise.behaviour.models.catalogue import fit_name
from trialwise.behaviour.plan import taken_inputs
from trialwise.behaviour.selection import select_models
from trialwise.errors import Note
from trialwise.fingerprint import fingerprint

LEVEL = 0.05
CRITERIA = ("aic", "bic", "log_evidence")
# 9,999 shuffles, in batches that keep memory small.
_BATCHES, _BATCH = 9, 1111
# A fuller model that fits worse than this has missed its optimum.
_SLACK = 0.05

Scores = Mapping[str, pd.DataFrame]
"""By model, a table with a row per person, in one order, and the columns of `score_fit`."""


def score_fit(model: Model, parts: Sequence[PersonFit]) -> dict[str, float]:
    """Return one person's criteria, summed over the parts of their trials that were fitted separately."""
    names = ("n_trials", "n_parameters", "chance_nll", *CRITERIA)
    score = {name: sum(getattr(part, name) for part in parts) for name in names}
    score["nll"] = sum(part.estimate.nll for part in parts)
    gain = score["chance_nll"] - score["nll"]
    # McFadden's ratio would depend on the unit of an estimate; for those this is the usual R squared.
    chooses = model.only_choices or not model.responses
    share = gain / max(score["chance_nll"], 1e-12) if chooses else -np.expm1(-2 * gain / score["n_trials"])
    return score | {"pseudo_r2": float(share)}


def person_scores(solution: Solution) -> pd.DataFrame:
    """Return the criteria of each person whose parts were all fitted."""
    incomplete = {part.person for part in solution.problem.too_short}
    fits: dict[str, list[PersonFit]] = {}
    for part, fit in zip(solution.problem.parts, solution.fits, strict=True):
        if part.person not in incomplete:
            fits.setdefault(part.person, []).append(fit)
    return pd.DataFrame([score_fit(solution.problem.model, own) for own in fits.values()], index=list(fits))


def beats_chance(model: Model, fit: PersonFit) -> bool:
    """Whether a choice model passes a likelihood-ratio test, or an estimation model has the lower AIC."""
    if model.only_choices:
        gain = max(fit.chance_nll - fit.estimate.nll, 0)
        return bool(special.chdtrc(max(fit.n_parameters, 1), 2 * gain) < LEVEL)
    return fit.aic < 2 * fit.chance_nll + 4


def _total_scores(scores: Scores) -> pd.DataFrame:
    """Return each model's sums over people, and for how many it has the lowest BIC."""
    best = np.argmin([table["bic"] for table in scores.values()], axis=0)
    return pd.DataFrame(
        {
            "model": name,
            "n": len(table),
            "n_parameters": table["n_parameters"].max(),
            **{column: table[column].sum() for column in ("nll", *CRITERIA)},
            "pseudo_r2": table["pseudo_r2"].mean(),
            "n_best": int((best == place).sum()),
        }
        for place, (name, table) in enumerate(scores.items())
    )


def _pairwise_differences(scores: Scores) -> pd.DataFrame:
    """Return the mean over people of `model` minus `against`, for each criterion."""
    rows = [
        (name, other, criterion, len(difference), difference.mean(), difference.sem())
        for name, other in permutations(scores, 2)
        for criterion in CRITERIA
        for difference in [scores[name][criterion] - scores[other][criterion]]
    ]
    return pd.DataFrame(rows, columns=["model", "against", "criterion", "n", "difference", "se"])


def _selection_table(scores: Scores) -> pd.DataFrame:
    """Run random-effects selection on each approximation to the log evidence."""
    tables = []
    for criterion, factor in (("log_evidence", 1), ("bic", -0.5), ("aic", -0.5)):
        evidence = factor * np.column_stack([table[criterion] for table in scores.values()])
        result = asdict(select_models(evidence))
        del result["counts"]
        tables.append(pd.DataFrame({"criterion": criterion, "model": list(scores), **result}))
    return pd.concat(tables, ignore_index=True)


@dataclass(frozen=True)
class LikelihoodRatio:
    """A fixed-effects test: statistics and degrees of freedom are summed over people."""

    n: int
    statistic: float
    df: int
    p: float
    """From chi-squared, which gives far too small a p unless everyone has very many trials."""
    n_significant: int
    """People whose own chi-squared p is below 0.05."""


@dataclass(frozen=True, eq=False)
class Nesting:
    """A fit, and those in its comparison that contain it."""

    comparison: str
    simple: Solution
    fuller: Sequence[Solution]


def simulated_p(observed: Floats, simulated: Floats, rng: np.random.Generator) -> float:
    """Return how often people's gains sum as high when shuffled with those of null agents."""
    if not (np.isfinite(observed).all() and np.isfinite(simulated).all()):
        return np.nan
    both = np.tile(np.concatenate([observed, simulated]), (_BATCH, 1))
    sums = np.array([rng.permuted(both, axis=1)[:, : len(observed)].sum(axis=1) for _ in range(_BATCHES)])
    return float((1 + (sums >= observed.sum() - 1e-9).sum()) / (1 + sums.size))


def likelihood_ratio(full: pd.DataFrame, simple: pd.DataFrame | None = None) -> LikelihoodRatio:
    """Test a model against one nested in it, or a choice model against chance."""
    statistic = 2 * ((full["chance_nll"] if simple is None else simple["nll"]) - full["nll"]).clip(lower=0)
    df = full["n_parameters"] - (0 if simple is None else simple["n_parameters"])
    own = special.chdtrc(df[df > 0], statistic[df > 0])
    p = float(special.chdtrc(df.sum(), statistic.sum())) if df.sum() > 0 else np.nan
    return LikelihoodRatio(len(full), float(statistic.sum()), int(df.sum()), p, int((own < LEVEL).sum()))


def _is_nested(simple: Model, full: Model, settings: Mapping[str, float | str]) -> bool:
    """Whether `full` can become `simple`, given which parameters each of them holds.

    `settings` is the entry of `full.nests`, or empty for two versions of one model.
    """
    for name in (*full.free, *full.held):
        source = settings.get(name, name)
        needed = _reach(simple, source) if isinstance(source, str) else (source, source)
        reach = _reach(full, name)
        # A parameter that the simpler model lacks, and that the settings do not name, has lost its effect.
        if needed and reach and not reach[0] <= needed[0] <= needed[1] <= reach[1]:
            return False
    return True


def _reach(model: Model, name: str) -> tuple[float, float] | None:
    if name in model.free:
        return model.free[name].low, model.free[name].high
    return (model.held[name], model.held[name]) if name in model.held else None


def explained(problem: Problem) -> str:
    """Return a key that two problems share if their likelihoods are of the same responses."""
    rows: dict[str, list[int]] = {}
    for part in (*problem.parts, *problem.too_short):
        rows.setdefault(part.person, []).extend(part.table.index[part.fitted.rows[part.fitted.scored]])
    plan, model = problem.plan, problem.model
    trials = {person: np.sort(rows[person]) for person in sorted(rows) if rows[person]}
    return fingerprint(
        responses=sorted((name, plan.inputs[name], name in model.choices) for name in model.response_inputs),
        trials=trials,
        first_n=plan.compared_only and plan.first_n,
    )


def compare(solutions: Sequence[Solution]) -> tuple[dict[str, pd.DataFrame], list[Nesting], list[Note]]:
    """Return the comparison's tables by file stem. The first column names the set of fits compared.

    The tests of nested fits have no `p` yet, since it takes simulated agents.
    """
    sets: dict[str, list[Solution]] = {}
    for solution in solutions:
        sets.setdefault(explained(solution.problem), []).append(solution)
    parts: dict[str, list[pd.DataFrame]] = {}
    notes: list[Note] = []
    nestings: list[Nesting] = []
    for place, candidates in enumerate(sets.values()):
        rivals = distinct([solution.problem for solution in candidates])
        members = [solution for solution in candidates if solution.problem in rivals]
        plan = members[0].problem.plan
        name = f"first_{plan.first_n}" if plan.compared_only else f"as_{plan.name}" if place else "all"
        scores = {member.problem.plan.name: person_scores(member) for member in members}
        people = sorted(set.intersection(*(set(table.index) for table in scores.values())))
        if not people:
            continue
        scores = {fit: table.loc[people] for fit, table in scores.items()}
        found = [
            Nesting(name, simple, fuller)
            for simple in members
            if (fuller := [full for full in members if nests(full.problem, simple.problem)])
        ]
        pairs = [
            (full.problem.plan.name, item.simple.problem.plan.name) for item in found for full in item.fuller
        ]
        nestings += found
        notes += _missed_optima(scores, pairs)
        for stem, table in _tables(members, scores, pairs):
            table.insert(0, "comparison", name)
            parts.setdefault(stem, []).append(table)
    return {stem: pd.concat(tables, ignore_index=True) for stem, tables in parts.items()}, nestings, notes


def _tables(
    members: Sequence[Solution], scores: Scores, pairs: Sequence[tuple[str, str]]
) -> Iterator[tuple[str, pd.DataFrame]]:
    totals = _total_scores(scores).assign(
        first_n=members[0].problem.plan.first_n or np.nan, protected_exceedance=np.nan
    )
    if len(scores) > 1:
        selection = _selection_table(scores)
        by_evidence = selection[selection["criterion"] == "log_evidence"]
        totals["protected_exceedance"] = by_evidence["protected_exceedance"]
        yield "selection", selection
        yield "differences", _pairwise_differences(scores)
    yield "comparison", totals
    tests = [_ratio_row(full, simple, scores[full], scores[simple]) for full, simple in pairs]
    if members[0].problem.model.only_choices:
        for name, table in scores.items():
            # Under chance a Bayes factor has the mean 1, so by Markov's inequality its inverse is a valid p.
            gain = (table["log_evidence"] + table["chance_nll"]).sum()
            p = np.exp(-max(gain, 0))
            tests.append(_ratio_row(name, "chance", table) | {"evidence_gain": gain, "p": p})
    if tests := [test for test in tests if test["df"]]:
        yield "likelihood_ratios", pd.DataFrame(tests)


def _ratio_row(model: str, against: str, *scores: pd.DataFrame) -> dict[str, object]:
    test = likelihood_ratio(*scores)
    unknown = dict.fromkeys(("p", "evidence_gain", "null_evidence_gain", "agents"), np.nan)
    return {"model": model, "against": against, **asdict(test), **unknown, "p_chi_squared": test.p}


def nests(full: Problem, simple: Problem) -> bool:
    """Whether one fit is a special case of another, in its equations, inputs and settings."""
    ours, theirs = full.plan, simple.plan
    same_model = (ours.model, ours.code) == (theirs.model, theirs.code)
    settings = {} if same_model else full.model.nests.get(fit_name(theirs.model))
    if settings is None or ours.reset != theirs.reset or not set(theirs.by) <= set(ours.by):
        return False
    if theirs.by and not ours.apart and (theirs.apart or not set(theirs.vary) <= set(ours.vary)):
        return False
    richer = len(full.model.fitted) > len(simple.model.fitted) or len(ours.apart) > len(theirs.apart)
    same_inputs = all(
        ours.inputs.get(name) == theirs.inputs.get(name) for name in taken_inputs(type(simple.model))
    )
    return richer and same_inputs and _is_nested(simple.model, full.model, settings)


def _missed_optima(scores: Scores, pairs: Sequence[tuple[str, str]]) -> Iterator[Note]:
    for full, simple in pairs:
        if len(worse := scores[full].index[scores[full]["nll"] > scores[simple]["nll"] + _SLACK]):
            message = f"It fits worse than {simple}, which it contains, for {', '.join(worse)}."
            yield Note(f"behaviour, {full}", f"{message} Raise `starts`.")
