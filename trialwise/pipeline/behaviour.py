"""The stage that fits and compares the models, and writes `behaviour/`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from trialwise import user_code
from trialwise.behaviour.comparison import Nesting
from trialwise.behaviour.fitted import FittedBehaviour, fit_models, preview_models
from trialwise.behaviour.fitting.solutions import Solution
from trialwise.behaviour.population import Terms, find_terms, population_table
from trialwise.behaviour.recovery.checks import Check, check_table
from trialwise.behaviour.recovery.curves import curve_inputs, curve_tables
from trialwise.behaviour.recovery.null_ratios import TEST_COLUMNS, agent_tests
from trialwise.behaviour.unshrunk import refit_inputs
from trialwise.errors import InputError
from trialwise.expressions.definitions import split_at_fit
from trialwise.pipeline.fitting import read_given, run_batches
from trialwise.pipeline.job import Job
from trialwise.pipeline.records import ModelInputs
from trialwise.pipeline.steps import Keyed, Output, Step, saving


def check(job: Job) -> None:
    """Fit now, since designs can be checked only with the models' variables. No file is written yet."""
    analysis, plans, trials = job.analysis, list(job.analysis.fits.values()), job[ModelInputs].trials
    given = trials, analysis.recover.plan, analysis.seed, partial(read_given, job)
    try:
        terms = find_terms(analysis.population, plans, trials)
        job.note(*terms.notes if terms else ())
        if job.only_checking or job.faults.found:
            fitted = preview_models(plans, *given, search=_needs_estimates(job))
        else:
            fitted = fit_models(plans, *given, partial(run_batches, job), terms)
        if checks := _checks(job):
            check_table(checks, fitted.solutions, trials, analysis.recover.plan, analysis.seed, studies=0)
    except InputError as error:
        job.faults.add(*error.faults)
        job.faults.undefine(analysis.fits)
        fitted = preview_models([], *given)
    job.note(*fitted.notes)
    job.provide(fitted)


def _needs_estimates(job: Job) -> bool:
    """Whether faults depend on the parameters' values: those of a design, or of a label made from a fit."""
    analysis = job.analysis
    compared = {column for _, each in analysis.expressions() for column, _ in (*each.labels, *each.parts)}
    made = {*split_at_fit(analysis.columns, analysis.fits)[1], *analysis.measures}
    return bool(analysis.glm or compared & made)


def _checks(job: Job) -> list[Check]:
    asked = job.analysis.behaviour.checks if job.analysis.behaviour else {}
    columns = split_at_fit(job.analysis.columns, job.analysis.fits)[0] if asked else {}
    return [Check(name, item.value, item.by, item.design, columns) for name, item in asked.items()]


def steps(job: Job) -> None:
    fitted = job[FittedBehaviour]
    if tables := fitted.tables:
        job.run(saving("tables", {f"behaviour/{stem}.tsv": table for stem, table in tables.items()}))
        curves = fitted.solutions, fitted.trials, job.analysis.recover.plan, job.analysis.seed
        key = curve_inputs(*curves), user_code.files_read()
        job.run(Step("curves", _write_tables, Keyed(partial(curve_tables, *curves), key)))
        if checks := _checks(job):
            made = Keyed(lambda: {"checks": check_table(checks, *curves)}, (key, checks, fitted.trials))
            job.run(Step("checks", _write_tables, made), "Predictive checks")
    if fitted.terms and (pooled := [item for item in fitted.solutions if item.population]):
        job.run(Step("population", _write_population, Keyed(pooled, refit_inputs(pooled)), fitted.terms))
    if (ratios := fitted.compared.get("likelihood_ratios")) is not None:
        table = ratios.set_index(["comparison", "model", "against"])
        for nesting in fitted.nestings:
            for test in job.run(_nested_step(job, nesting), "Testing nested models"):
                row = nesting.comparison, test["model"], test["against"]
                table.loc[row, TEST_COLUMNS[2:]] = [test[key] for key in TEST_COLUMNS[2:]]
        hidden = [] if job.analysis.behaviour and job.analysis.behaviour.chi_squared else ["p_chi_squared"]
        table = table.drop(columns=hidden).astype({"agents": "Int64"}).reset_index()
        job.run(saving("ratios", {"behaviour/likelihood_ratios.tsv": table}))


def _nested_step(job: Job, nesting: Nesting) -> Step[list[dict[str, Any]]]:
    given = job[FittedBehaviour].trials, job.analysis.recover.plan, job.analysis.seed
    test = partial(agent_tests, nesting.simple, [item.problem for item in nesting.fuller], *given)
    key = curve_inputs([nesting.simple, *nesting.fuller], *given), user_code.files_read()
    return Step(f"nested/{nesting.comparison}/{nesting.simple.problem.plan.name}", _call, Keyed(test, key))


def _call(output: Output, test: Callable[[], list[dict[str, Any]]]) -> list[dict[str, Any]]:
    return test()


def _write_population(output: Output, solutions: Sequence[Solution], terms: Terms) -> None:
    table, notes = population_table(solutions, terms)
    output.save("behaviour/population.tsv", table)
    output.note(*notes)


def _write_tables(output: Output, tables: Callable[[], Mapping[str, pd.DataFrame]]) -> None:
    for stem, table in tables().items():
        output.save(f"behaviour/{stem}.tsv", table)
