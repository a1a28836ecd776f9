"""Methods: the designs' events and contrasts. Each design is told by how it differs from an earlier one."""

from collections.abc import Callable, Iterator
from functools import partial

from trialwise.outputs import Results
from trialwise.outputs.tables import Row
from trialwise.report.methods.prose import Prose, prose_of, quoted, sentence, words
from trialwise.report.wording import joined, listed

Facts = dict[str, list[str]]
"""What can be said of each event, in the order of `_usual`."""

_SINGLE_TRIALS = (
    "Single trials were estimated by least squares separate (Mumford et al., 2012): each was taken out of "
    "its condition and given its own regressor, with the rest of the events and confounds unchanged and "
    "without prewhitening. Trials were left out if less than a quarter of their response was measured, or if "
    "they began in a run's last 4 s."
)
_INTERACTIONS = (
    "For the generalized psychophysiological interactions (McLaren et al., 2012), the seed's signal was "
    "adjusted for the confounds and for the task, with the canonical response and its two derivatives, "
    "damped where its variance over 18 s was more than twice the median, and deconvolved by empirical Bayes "
    "(Gitelman et al., 2003). The result was multiplied by each mean-centred stimulus function and convolved "
    "with the canonical response. It was also convolved by itself, as a covariate (Di et al., 2017)."
)


def paragraphs(results: Results) -> Iterator[str]:
    prose, told = prose_of(results), dict[str, Facts]()
    for name, glm in ((name, glm) for name, glm in results.designs.items() if name not in prose.twins):
        facts = {event: _facts(prose, event, own) for event, own in glm["events"].items()}
        whole = f"{prose.designs(name)} had regressors for {listed(map(words, facts))} events"
        ways = [" ".join(map(sentence, [whole, *_changes(facts, {})]))]
        for earlier, theirs in told.items():
            changes = [f"there were no {words(event)} events" for event in theirs if event not in facts]
            changes += [f"{words(event)} events were added" for event in facts if event not in theirs]
            but = "; ".join([*changes, *_changes(facts, theirs)])
            like = f"{prose.designs(name)} had the events of {prose.designs(earlier)}"
            ways.append(sentence(f"{like}, except that {but}" if but else like))
        told[name], term = facts, partial(_term, prose, glm)
        yield " ".join([min(ways, key=len), *_seeds(glm, term), *_contrasts(prose, glm, term)])


def closing(results: Results) -> Iterator[str]:
    prose, designs = prose_of(results), results.designs.values()
    if any(event.get("each_trial") for glm in designs for event in glm["events"].values()):
        yield _SINGLE_TRIALS
    if any(seed.get("by", True) for glm in designs for seed in glm.get("seeds", {}).values()):
        yield _INTERACTIONS
    if any(event["split"] for glm in designs for event in glm["events"].values()):
        yield "Unless other weights are given, a contrast was the mean over an event's conditions."
    if prose.twins:
        yield f"{prose.designs.repeating(prose.twins)}."


def _usual(name: str) -> list[str]:
    """List what goes without saying of an event, unless an earlier design had it otherwise."""
    timing = [f'were those where trial type was "{name}"', "began at their recorded onsets", ""]
    return [*timing, "were not split", "were not modulated", "", "were not estimated one by one"]


def _facts(prose: Prose, name: str, event: Row) -> list[str]:
    duration, is_serial = prose.value(event["duration"]), event["orthogonalize"] == "serial"
    lengths = {"0": "were impulses", "duration": "lasted their recorded durations"}
    terms = [
        prose.name(item["column"]) + f" to the power {power}" * (power > 1)
        for item in ({"column": "time", "order": event["time_order"]}, *event["modulators"])
        for power in range(1, item["order"] + 1)
    ]
    scope = event["scale"].replace("cell", "condition")
    steps = [f"z-scored within each {scope}"] * (scope != "none")
    steps += ["mean-centred within each condition and run" if event["center"] or is_serial else "not centred"]
    if terms[1:]:
        steps.append("serially orthogonalized in that order" if is_serial else "not orthogonalized")
    facts = [
        f"were those where {prose.holds(event['where'])}" if "where" in event else "came from every row",
        f"began at {prose.value(event['onset'])}" * (event["onset"] != "onset"),
        lengths.get(duration, f"lasted {duration}" + " s" * duration.replace(".", "").isdigit()),
        f"were split into conditions by {listed(map(prose.name, event['split']))}" * bool(event["split"]),
        f"were modulated by {listed(terms)}" * bool(terms),
        f"had their modulator{'s' * (len(terms) > 1)} {_series(steps)}" * bool(terms),
        "were also estimated one by one" * bool(event.get("each_trial")),
    ]
    return [fact or usual for fact, usual in zip(facts, _usual(name), strict=True)]


def _changes(facts: Facts, earlier: Facts) -> Iterator[str]:
    """Say what is new of the events. Those of which the same is true share a clause."""
    subjects, clauses = dict[str, list[str]](), dict[str, list[str]]()
    for event, own in facts.items():
        for fact, before in zip(own, earlier.get(event) or _usual(event), strict=True):
            if fact and fact != before:
                subjects.setdefault(fact, []).append(words(event))
    for fact, events in subjects.items():
        clauses.setdefault(joined(events), []).append(fact)
    return (f"{events} events {_series(own)}" for events, own in clauses.items())


def _series(parts: list[str]) -> str:
    """Join parts that may themselves hold an "and"."""
    return ", and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _term(prose: Prose, glm: Row, name: str) -> str:
    """Say a term. Its power or basis function stands in brackets."""
    (event, *rest), events = name.split("."), glm["events"]
    if event not in events:
        seed = f"the seed {quoted(event)}"
        return f"the interaction of {seed} with {_term(prose, glm, '.'.join(rest))}" if rest else seed
    columns = {"time": "time"} if events[event]["time_order"] else {}
    for item in events[event]["modulators"]:
        columns[item.get("name") or item["column"].rpartition(".")[2]] = item["column"]
    text = f"the response to {words(event)} events"
    if rest and rest[0] in columns:
        several = sum(bool(own["modulators"] or own["time_order"]) for own in events.values()) > 1
        text = f"the slope of {prose.name(columns[rest.pop(0)])}" + f" at {words(event)} events" * several
    return text + f" ({' '.join(rest)})" * bool(rest)


def _contrasts(prose: Prose, glm: Row, term: Callable[[str], str]) -> Iterator[str]:
    """Contrasts that pick or weigh the conditions of one term share a sentence, and so do all the others."""
    said: dict[str, list[str]] = {}
    for name, own in glm["contrasts"].items():
        of = prose.value(*own["of"], name=term) + ", tested jointly" * (len(own["of"]) > 1)
        cells = f"the conditions where {prose.holds(own['where'])}" if "where" in own else "the conditions"
        opening, how = f"For {of}, the", f"averaged {cells}"
        if weights := own.get("weights"):
            how = f"weighted {cells} by {' and, in a joint test, by '.join(map(prose.value, weights))}"
        elif by := own.get("across") or own.get("each"):
            sought = "any difference between" if "across" in own else "an effect at any of"
            how = f"tested {cells} for {sought} the levels of {prose.name(by)}"
        elif "where" not in own:
            opening, how = "The", f"was {of}"
        said.setdefault(opening, []).append(f"{quoted(name)} {how}")
    return (f"{opening} contrast {'; '.join(own)}." for opening, own in said.items())


def _seeds(glm: Row, term: Callable[[str], str]) -> Iterator[str]:
    for name, seed in glm.get("seeds", {}).items():
        terms = listed(map(term, seed["by"])) if "by" in seed else "every event and modulator"
        also = f", as were its interactions with {terms}" * bool(terms)
        yield f"The seed {quoted(name)}, the mean signal of {quoted(seed['roi'])}, was a regressor{also}."
