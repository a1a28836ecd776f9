"""Nested models against simulated agents, since summed likelihood ratios do not follow chi-squared."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from trialwise.arrays import Trials
from trialwise.behaviour.comparison import likelihood_ratio, nests, person_scores, simulated_p
from trialwise.behaviour.fitting.batches import RunBatches, make_batches, run_serially
from trialwise.behaviour.fitting.hierarchical import MIN_PEOPLE
from trialwise.behaviour.fitting.problems import Problem, make_part
from trialwise.behaviour.fitting.solutions import Solution, apply_priors, maximise
from trialwise.behaviour.plan import RecoveryPlan
from trialwise.behaviour.recovery.rules import rules_for, unstated_inputs
from trialwise.behaviour.recovery.simulation import simulate

AGENTS_EACH = 2
TEST_COLUMNS = ["model", "against", "agents", "evidence_gain", "null_evidence_gain", "p"]
RATIO_COLUMNS = [*TEST_COLUMNS[:2], "n", "statistic", "null_statistic", "df", *TEST_COLUMNS[2:]]


def why_no_agents(simple: Problem, full: Problem, settings: RecoveryPlan) -> str:
    """Say what keeps a nested pair from being tested against agents, or nothing."""
    if len(_people([simple, full])) < MIN_PEOPLE:
        return f"the test needs {MIN_PEOPLE} people"
    if unstated := dict.fromkeys([*unstated_inputs(simple, settings), *unstated_inputs(full, settings)]):
        return f"[recover] has no rule for {' and '.join(unstated)}, so agents cannot do the task"
    if lacking := sorted(rules_for(full, settings).keys() - rules_for(simple, settings).keys()):
        return f"its agents cannot be given {' and '.join(lacking)}. Move that to `inputs` of [behaviour]"
    return ""


def agent_tests(
    simple: Solution, fuller: Sequence[Problem], trials: Trials, settings: RecoveryPlan, seed: int
) -> list[dict[str, object]]:
    """Test whether people's evidence gains more from each fuller model than that of `simple`'s agents."""
    agents = _null_agents(simple, fuller, trials, settings, seed, AGENTS_EACH)
    return list(_tests([simple.problem, *fuller], agents, seed, run_serially))


def null_ratios(
    simple: Problem,
    rivals: Sequence[Problem],
    trials: Trials,
    settings: RecoveryPlan,
    seed: int,
    run: RunBatches,
) -> Iterator[dict[str, object]]:
    """Yield the same tests with `settings.agents` agents or a few more, and the agents' likelihood ratios."""
    fuller = [
        rival for rival in rivals if nests(rival, simple) and not why_no_agents(simple, rival, settings)
    ]
    if not fuller or simple.model.free.keys() & settings.parameters.keys():
        return
    real = maximise(problems := [simple, *fuller], seed, run)
    people = _people(problems)
    agents = _null_agents(real[0], fuller, trials, settings, seed, -(-settings.agents // len(people)))
    ours = [person_scores(item).loc[people] for item in real]
    theirs = [person_scores(item) for item in maximise(agents, seed, run)]
    for at, test in enumerate(_tests(problems, agents, seed, run), start=1):
        seen, null = likelihood_ratio(ours[at], ours[0]), likelihood_ratio(theirs[at], theirs[0])
        yield vars(seen) | test | {"null_statistic": null.statistic * seen.n / null.n}


def _people(problems: Sequence[Problem]) -> list[str]:
    """List those of whom every problem fits all parts."""
    fitted = set.intersection(*({part.person for part in problem.parts} for problem in problems))
    return sorted(fitted - {part.person for problem in problems for part in problem.too_short})


def _null_agents(
    simple: Solution, fuller: Sequence[Problem], trials: Trials, settings: RecoveryPlan, seed: int, each: int
) -> list[Problem]:
    """Pose the simple problem and the fuller ones on agents who follow the simple model."""
    source, people = simple.problem, set(_people([simple.problem, *fuller]))
    if not simple.population:
        # Maximum likelihood spreads people too widely, and agents who copy it gain too little.
        pooled = replace(simple, problem=source.with_estimator("hierarchical"))
        (simple,) = apply_priors([pooled], seed, run_serially)
    places = [at for at, part in enumerate(source.parts) if part.person in people]
    parts = [source.parts[at] for at in places] * each
    rng = np.random.default_rng([seed, 0, *source.plan.name.encode()])
    agents = simulate(source, parts, simple.values[places * each], trials, settings, rng)

    def pose(problem: Problem) -> Problem:
        made = []
        for (agent, part), own in product(enumerate(parts), problem.parts):
            # A fuller fit may split the agent's trials into levels.
            if own.person == part.person and own.table.index[own.whole.rows[0]] in part.table.index:
                name, table = f"{part.person} {agent // len(places)}", agents.table(agent, part, own.table)
                made.append(make_part(problem.plan, problem.model, name, own.level, table))
        return replace(problem, parts=made, too_short=[])

    return [pose(problem) for problem in (source, *fuller)]


def _tests(
    real: Sequence[Problem], agents: Sequence[Problem], seed: int, run: RunBatches
) -> Iterator[dict[str, object]]:
    def evidence(people: Problem, simulated: Problem) -> pd.Series:
        both = replace(people, parts=[*people.parts, *simulated.parts])  # most of a search's cost is fixed
        results = run(make_batches(both, "evidence", seed), "Testing nested models")
        values = pd.Series([value for result in results for value in result.evidence])
        return values.groupby([part.person for part in both.parts]).sum()

    simple, *fuller = map(evidence, real, agents)
    for full, own in zip(real[1:], fuller, strict=True):
        seen, null = ((own - simple)[_people(who)].to_numpy() for who in (real, agents))
        p = simulated_p(seen, null, np.random.default_rng(seed))
        row = full.plan.name, real[0].plan.name, len(null), seen.sum(), len(seen) * null.mean(), p
        yield dict(zip(TEST_COLUMNS, row, strict=True))
