"""Methods: the learning models, their fitting and their comparison."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, groups, rows
from trialwise.report.methods.prose import Prose, formula, prose_of, quoted, sentence, words
from trialwise.report.wording import count, listed, shown, span

_MODELS = {
    "rescorla_wagner": "a delta rule with a constant learning rate (Rescorla and Wagner, 1972)",
    "two_rates": "a delta rule with separate rates for positive and negative errors (Frank et al., 2007)",
    "pearce_hall": "a delta rule whose learning rate follows recent absolute prediction errors "
    "(Pearce and Hall, 1980)",
    "adaptive_pearce_hall": "a Pearce-Hall rule on prediction errors that are scaled by the outcomes' "
    "standard deviation (Diederen et al., 2016)",
    "bayesian_mean": "a Bayesian estimate of a fixed mean",
    "fictitious": "a delta rule that gives unchosen options the mirrored outcome (Gläscher et al., 2009)",
    "q_learning": "Q-learning over states and bets",
    "counterfactual_q": "Q-learning with a further, counterfactual update (Tobia et al., 2014)",
    "counterfactual_q_avoided_loss": "Q-learning with a further, counterfactual update (Tobia et al., 2014), "
    "whose error after a market loss is the loss that a bet of zero would have avoided",
    "gain_loss": "a logistic model of accepting a gamble, with weighted losses (Tom et al., 2007)",
    "forgetting": "a delta rule in which the values of options without an outcome decay (Ito and Doya, 2009)",
    "confirmation_bias": "a delta rule with separate learning rates for outcomes that confirm and that "
    "disconfirm the choice (Palminteri et al., 2017)",
    "relative_value": "a delta rule on outcomes relative to their context's value (Palminteri et al., 2015)",
    "range_adaptation": "a delta rule on outcomes scaled by their context's range (Bavard et al., 2021)",
    "hidden_state": "Bayesian inference about which option is the right one (Hampton et al., 2006)",
    "kalman": "a Kalman filter for each option, with a bonus for uncertainty (Daw et al., 2006)",
    "go_nogo": "a delta rule with a go bias and a Pavlovian bias (Guitart-Masip et al., 2012)",
    "temporal_difference": "temporal-difference learning within the trial (O'Doherty et al., 2003)",
    "associability": "a delta rule gated by associability (Li et al., 2011)",
    "two_step": "a hybrid of model-based and model-free learning (Daw et al., 2011)",
    "prospect": "prospect theory with power utility and loss aversion (Sokol-Hessner et al., 2009)",
    "ambiguity": "power utility with a linear attitude to ambiguity (Levy et al., 2010)",
    "hyperbolic": "hyperbolic discounting of delay (Kable and Glimcher, 2007)",
    "exponential": "exponential discounting of delay (Samuelson, 1937)",
    "effort": "parabolic discounting of effort (Lockwood et al., 2022)",
    "hgf": "a binary hierarchical Gaussian filter with three levels (Mathys et al., 2011)",
    "bayesian_volatility": "a Bayesian learner of a probability and its volatility (Behrens et al., 2007)",
    "volatile_kalman": "a binary volatile Kalman filter (Piray and Daw, 2020)",
    "change_point": "a reduced Bayesian change-point model (Nassar et al., 2010; McGuire et al., 2014)",
    "diffusion": "a diffusion model without variability between trials (Ratcliff, 1978)",
    "rl_diffusion": "a diffusion model whose drift follows learnt values (Pedersen et al., 2017)",
}
_ESTIMATORS = {
    "mle": "were estimated for each participant by maximum likelihood",
    "map": "were estimated for each participant as the mode of the posterior",
    "hierarchical": "were estimated as each participant's posterior mode under independent normal priors on "
    "logit-transformed parameters, whose means and variances were learnt from the sample by "
    "expectation-maximisation with Laplace's approximation (Huys et al., 2011)",
    "table": "were not estimated here, but taken from a table",
}
_RESPONSES = {
    "Softmax": "Choices were modelled by a softmax over the options' values.",
    "Normal": "Responses were modelled as Gaussian around the model's prediction.",
    "LogNormal": "Positive responses, such as times, were modelled as log-normal.",
    "Wiener": "Choices and their times were modelled as the first passage of a Wiener diffusion with unit "
    "noise (Navarro and Fuss, 2009).",
}
_UNSHRUNK = (
    "Tests on hierarchically fitted parameters did not use the shrunk estimates. For each test the hierarchy "
    "was refitted to its participants, by marginal likelihood with importance sampling, with a full "
    "covariance and with the test's groups or predictors as terms of the mean (none for correlations and for "
    "tests of ranks or counts). The test was then applied to unshrunk values: each participant's posterior "
    "mean plus their influence, through the prior's mean, on the posterior means. Functions of parameters "
    "were linearised at the posterior means, and parameters that served as predictors entered as those means."
)


def paragraphs(results: Results) -> Iterator[str]:
    table = results.table_or_empty("behaviour/models.tsv")
    if table.empty:
        return
    settings, prose = results.settings["behaviour"], prose_of(results)
    yield " ".join(_fits(prose, table, settings))
    yield " ".join(_fitting(results, prose, table, settings))
    tests = results.table_or_empty("group/statistics.tsv")
    if len(results.table_or_empty("behaviour/population.tsv")) or any(tests.get("unshrunk", ())):
        yield _UNSHRUNK
    yield " ".join(_comparison(results, prose, settings))
    if len(agents := results.table_or_empty("behaviour/recovery_summary.tsv")):
        yield (
            f"To test recovery, {span(agents['n'])} agents were simulated from "
            f"{prose.models(*agents['model'])} on the participants' own trials, and were then fitted"
            + " by every rival model" * bool(len(results.table_or_empty("behaviour/recovery_confusion.tsv")))
            + f". Estimates had rank correlations of {span(agents['spearman'])} with the true parameters."
        )


def _fits(prose: Prose, table: pd.DataFrame, settings: Row) -> Iterator[str]:
    """Describe each model, and then together those that were fitted again in the same way."""
    yield f"Behaviour was described by {count(len(prose.models.places), 'model')}."
    plain = dict(zip(settings["models"], prose.models.places, strict=False))  # these come first
    models, again = [*plain, *(fit["model"] for fit in settings["fits"].values())], dict[str, Row]()
    for (first, own), model in zip(groups(table, "model"), models, strict=True):
        named = settings["fits"].get(name := first["model"], {})
        how, base = ", ".join(_scope(prose, named)), plain.get(model) if named else None
        if base and not any(map(named.get, ("fixed", "free", "bounds", "priors", "fit", "vary"))):
            again.setdefault(how, {})[name] = base
            continue
        free = [
            f"{words(row['parameter'])} ({shown(row['low'])} to {shown(row['high'])}"
            + (f", prior {row['prior']})" if row["estimator"] == "map" else ")")
            for row in rows(own[own["held_at"].isna()])
        ]
        values = own.set_index("parameter")["held_at"].dropna().items()
        held = listed(f"{words(parameter)} at {shown(value)}" for parameter, value in values)
        kind = f"a variant of {prose.models(base)}" if base else _MODELS.get(model, "a model of our own")
        has = f"the free parameter{'s' * (len(free) > 1)} {listed(free)}" if free else "no free parameter"
        yield sentence(f"{prose.models(name)} was {kind}{', fitted ' * bool(how)}{how}")
        yield f"It had {has}{', and held ' * bool(held)}{held}."
    yield from (f"{prose.models.repeating(own)}{', fitted ' * bool(how)}{how}." for how, own in again.items())


def _scope(prose: Prose, named: Row) -> Iterator[str]:
    if by := named.get("by"):
        how = f"with a separate {listed(map(words, named['vary']))}" if named.get("vary") else "separately"
        yield f"{how} for each level of {listed(map(prose.name, by))}"
    if number := named.get("first_n"):
        yield f"to the first {number} trials"
    for key, what in (("trials", "events"), ("scored", "responses")):
        if text := named.get(key):
            yield f"to the {what} where {prose.holds(text)}"
    if inputs := named.get("inputs"):
        yield f"with {_inputs(prose, inputs)}"
    if reset := named.get("reset"):
        yield f"with learning that {_reset(prose, reset)}"


def _inputs(prose: Prose, inputs: Row) -> str:
    said = {words(key): prose.value(*np.ravel(texts)) for key, texts in inputs.items()}
    roles = listed(f"{text} as the {key}" for key, text in said.items() if text != key)
    return ", as well as ".join(filter(None, [roles, listed(key for key in said if said[key] == key)]))


def _reset(prose: Prose, reset: str) -> str:
    known = {"never": "carried over between runs", "run": "started afresh in each run"}
    return known.get(reset) or f"started afresh whenever {prose.value(reset)} changed"


def _fitting(results: Results, prose: Prose, table: pd.DataFrame, settings: Row) -> Iterator[str]:
    if settings["inputs"]:
        if trial_id := results.settings["data"].get("trial_id"):
            yield f"The events of a run with the same {prose.name(trial_id)} were one trial."
        trials = f", from the events where {prose.holds(settings['trials'])}" if "trials" in settings else ""
        which = "models were" if len(prose.models.places) > 1 else "model was"
        yield f"The {which} given {_inputs(prose, settings['inputs'])}{trials}."
    learns = "observes" not in table or bool(table["observes"].notna().any())
    table = table.assign(**{key: table.get(key) for key in ("distribution", "observes")})  # 0.1.0 has neither
    kinds = dict.fromkeys(kind for own in table["distribution"].dropna() for kind in own.split())
    yield from (_RESPONSES.get(kind, f"Responses had a distribution of our own ({kind}).") for kind in kinds)
    contexts = ", separately for each context" * ("context" in settings["inputs"])
    yield from [f"Learning {_reset(prose, settings['reset'])}{contexts}."] * learns
    observers = table["model"][table["observes"].eq(1) & table["response"].notna()]
    teaching = f"but taught {prose.models(*observers)}" if len(observers) else "and taught nothing"
    if kinds:
        yield f"Trials without a response did not enter the likelihood{f', {teaching}' * learns}."
    if "scored" in settings:
        others = "; the others only taught" * learns
        yield f"Only the trials where {prose.holds(settings['scored'])} entered it{others}."
    free = table[table["held_at"].isna()]
    estimators = list(groups(free, "estimator"))
    for first, own in estimators:
        whose = f"The parameters of {prose.models(*own['model'])}" if estimators[1:] else "Parameters"
        yield f"{whose} {_ESTIMATORS[first['estimator']]}."
    if "population" in free and len(terms := free["population"].dropna()):
        yield (
            f"The priors' means were linear in {formula(terms.iloc[0])}. The effects of these terms were "
            "estimated by a linear model of unshrunk values, with a variance for each group."
        )
    if (free["estimator"] != "table").any():
        yield f"Each search used {count(settings['starts'], 'starting point')}."
    if results.designs:
        sources = list(groups(table, "regressors"))
        for first, own in sources:
            whose = f" of {prose.models(*own['model'])}" * (len(sources) > 1)
            source = "the group's median" if first["regressors"] == "group" else "each participant's own"
            yield f"Trial-wise variables{whose} were computed from {source} parameters."


def _comparison(results: Results, prose: Prose, settings: Row) -> Iterator[str]:
    if results.has("behaviour/held_out.tsv"):
        yield (
            f"The responses of each {prose.value(settings['held_out'])} were predicted from the posterior "
            "mode given the participant's other responses, while all trials taught."
        )
    if results.has("behaviour/checks.tsv") and results.table("behaviour/checks.tsv")["simulated"].count():
        yield (
            f"Summaries of behaviour ({quoted(*settings['checks'])}) were compared with 100 simulated "
            "studies, in which agents had the participants' estimates."
        )
    if len(results.table_or_empty("behaviour/selection.tsv")):
        yield (
            "Models of the same responses were compared by AIC and BIC at their maximum likelihood, and by "
            "random-effects Bayesian model selection (Stephan et al., 2009) on a Laplace approximation to "
            "the log evidence, with protected exceedance probabilities (Rigoux et al., 2014)."
        )
        if settings["compare_first_n"]:
            yield f"This was repeated on the first {listed(settings['compare_first_n'])} trials."
    ratios = results.table_or_empty("behaviour/likelihood_ratios.tsv")
    if "agents" in ratios and ratios["agents"].notna().any():
        yield (
            "Nested models were tested by simulation. Two agents per participant followed the simpler model, "
            "with that participant's hierarchical estimates and trials. The participants' summed gain in log "
            "evidence from the fuller model was compared with 9,999 shuffles of their own and the "
            "agents' gains."
        )
    if "agents" in ratios and (ratios["against"] == "chance").any():
        yield "Fits were tested against random choice, with the inverse of the group's Bayes factor as p."
    if len(ratios) and ("p_chi_squared" in ratios or "agents" not in ratios):
        yield "Likelihood ratios, summed over participants, were referred to chi-squared, which is liberal."
