"""The Methods' parts in order, with the sample before them and the references after."""

from collections.abc import Iterator

from trialwise.outputs import Results
from trialwise.outputs.tables import matching
from trialwise.report.blocks import Block, Heading, Items, Remark
from trialwise.report.methods import first_level, group, learning, maps
from trialwise.report.methods.prose import prose_of
from trialwise.report.methods.references import references
from trialwise.report.page import Page
from trialwise.report.sections.quality import excluded
from trialwise.report.wording import count, in_units, listed


def methods(results: Results, page: Page) -> Iterator[Block]:
    parts = {
        "Data and software": [_sample(results)],
        "Learning models": list(learning.paragraphs(results)),
        "Derived values": [],
        "First-level analysis": list(first_level.paragraphs(results)),
        "Group analysis": list(group.paragraphs(results)),
        "Peaks and figures": [" ".join(maps.sentences(results))],
    }
    unit, prose = results.layout.unit, prose_of(results)
    for key, what in (("columns", "event"), ("measures", "participant")):
        if defined := prose.definitions(results.settings[key]):
            parts["Derived values"].append(f"For each {what}, {'; '.join(defined)}.")
    parts = {title: [in_units(text, unit) for text in paragraphs] for title, paragraphs in parts.items()}
    parts["Data and software"].append(" ".join(maps.positions(results)))
    yield Remark(
        "Written from the settings that were used. Add what trialwise cannot know: the participants, the "
        "task, the acquisition, the preprocessing, and why these regions were chosen."
    )
    for title, paragraphs in parts.items():
        if paragraphs := [text for text in paragraphs if text]:
            yield Heading(title)
            yield from paragraphs
    for own in (prose.models, prose.designs):
        if key := listed(f"{place} is {name}" for name, place in own.places.items()):
            yield Remark(f"In the results, {own.noun} {key}.")
    if cited := references(" ".join(text for paragraphs in parts.values() for text in paragraphs)):
        yield Heading("References")
        yield Items(cited)


def _sample(results: Results) -> str:
    sentences = ["The data were simulated."] * results.description.get("Simulated", False)
    version = f"trialwise {results.provenance['trialwise']}"
    what = f"Data from {count(len(results.people), 'participant')}"
    if not results.people:
        what = "Contrast maps that had been estimated elsewhere"
    sentences.append(f"{what} were analysed with {version}.")
    fitted = set(results.table_or_empty("behaviour/parameters.tsv").get("participant_id", []))
    if fitted - set(results.people):
        whole = f"the {len(fitted)} participants to whom the learning models were fitted"
        sentences.append(f"They were chosen from {whole}.")
    rules = results.settings["exclude"] if results.people else {}
    if "motion" in rules and results.designs:
        rule = prose_of(results).holds(rules["motion"])
        sentences.append(f"A run was excluded from the imaging analysis if {rule}.")
    for key, who in (("max_missed_in_run", "A run"), ("max_missed", "A participant")):
        if key in rules:
            sentences.append(f"{who} was excluded if over {100 * rules[key]:g}% of trials were missed.")
    if rules.get("min_runs", 1) > 1 and results.designs:
        sentences.append(f"The imaging analysis required at least {rules['min_runs']} runs of a participant.")
    exclusions = results.table_or_empty("exclusions.tsv")
    for scope, what in (("all", "all analyses"), ("images", "the imaging analysis")):
        if len(own := matching(exclusions, scope=scope)):
            sentences.append(f"We excluded {excluded(own)} from {what}.")
    return " ".join(sentences)
