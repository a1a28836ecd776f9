"""Compares fits by how well they predict each run or block from a person's other ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trialwise.behaviour.fitting.batches import RunBatches
from trialwise.behaviour.fitting.likelihood import Likelihood
from trialwise.behaviour.fitting.problems import Part, Problem, distinct
from trialwise.behaviour.fitting.solutions import apply_priors, maximise
from trialwise.behaviour.inputs.history import History, chance_nll
from trialwise.behaviour.inputs.task import in_order, labels
from trialwise.errors import InputError, located

MAX_FOLDS = 20
Fold = tuple[str, Part, History]
"""A fold's label, a part that is fitted without it, and the history in which it alone is scored."""


def split_folds(problems: Sequence[Problem]) -> dict[Problem, list[Fold]]:
    """Give each fit's folds. Held-out trials still teach, so later ones are met in the same state."""
    found = {}
    for problem in distinct([item for item in problems if item.plan.held_out and item.model.responses]):
        with located(f"behaviour.held_out, {problem.plan.name}"):
            found[problem] = [fold for part in problem.parts for fold in _folds(part)]
            if not found[problem]:
                raise InputError(
                    "it never changes within a person or level. Name a column of runs or blocks."
                )
    return found


def _folds(part: Part) -> Iterator[Fold]:
    history = part.fitted
    marks = np.array(labels(part.table["fold"].iloc[history.rows]), dtype=object)
    if None in marks[history.scored]:
        raise InputError(f"it is missing on a trial of {part.name}. Fill it in.")
    if len(names := in_order(marks[history.scored])) > MAX_FOLDS:
        raise InputError(
            f"{part.name} has {len(names)} folds, and the limit is {MAX_FOLDS}. Use larger blocks."
        )
    for name in names if len(names) > 1 else ():
        rest, own = (
            replace(history, scored=history.scored & keep) for keep in (marks != name, marks == name)
        )
        yield name, replace(part, fitted=rest), own


def held_out_tables(
    folds: dict[Problem, list[Fold]], comparison: pd.DataFrame, seed: int, run: RunBatches
) -> dict[str, pd.DataFrame]:
    """Return `held_out_folds`, and `held_out` for the same sets of fits as in `comparison`."""
    # Each person's own posterior mode: plain likelihood can be certain of a wrong choice, and a learnt prior
    # would have to be learnt again for every fold.
    posed = [
        replace(problem.with_estimator("map"), parts=[part for _, part, _ in own])
        for problem, own in folds.items()
    ]
    solutions, rows = apply_priors(maximise(posed, seed, run), seed, run), []
    for solution, own in zip(solutions, folds.values(), strict=True):
        model, name = solution.problem.model, solution.problem.plan.name
        scores = Likelihood(model, [test for _, _, test in own])(solution.values, np.arange(len(own)))
        rows += [
            (name, part.person, part.level, fold, int(test.scored.sum()), nll, chance_nll(model, test))
            for (fold, part, test), nll in zip(own, scores, strict=True)
        ]
    table = pd.DataFrame(
        rows, columns=["model", "participant_id", "level", "fold", "n_trials", "nll", "chance_nll"]
    )
    nlls, counts = (table.pivot_table(key, "participant_id", "model", "sum") for key in ("nll", "n_trials"))
    sets = []
    for title, fits in comparison[comparison["first_n"].isna()].groupby("comparison", sort=False):
        # Fits by level may have had to leave out trials of some people, who cannot be compared then.
        alike = counts[list(fits["model"])].nunique(axis=1, dropna=False) == 1
        sets.append(_summary(nlls[list(fits["model"])][alike].dropna()).assign(comparison=str(title)))
    summary = pd.concat(sets).set_index("comparison").reset_index() if sets else pd.DataFrame()
    return {"held_out_folds": table, **({"held_out": summary} if sets else {})}


def _summary(nll: pd.DataFrame) -> pd.DataFrame:
    behind = nll.sub(nll[nll.sum().idxmin()], axis=0)
    table = pd.DataFrame({"n": len(nll), "nll": nll.sum(), "difference": behind.mean(), "se": behind.sem()})
    return table.assign(n_best=nll.eq(nll.min(axis=1), axis=0).sum()).rename_axis("model").reset_index()
