"""What is missing from the results, who stands out, and the notes, with those on one topic taken together."""

from collections.abc import Iterator

import pandas as pd

from trialwise.errors import first_few
from trialwise.outputs import Results
from trialwise.outputs.tables import groups, matching
from trialwise.report.blocks import Block, Flag, Fold
from trialwise.report.page import Page
from trialwise.report.peaks import read_tests
from trialwise.report.sections.people import overview, standing_out
from trialwise.report.sections.quality import excluded
from trialwise.report.wording import count, headings, listed, without_folders

_MOST_KINDS = 20
_MOST_CHARACTERS = 600
_COLUMNS = headings("place message")
_RECOVERY = "behaviour/recovery_notes.tsv"


def attention(results: Results, page: Page) -> Iterator[Block]:
    notes = results.table_or_empty("notes.tsv").assign(file="notes.tsv")
    if len(doubts := results.table_or_empty(_RECOVERY)):
        doubts = doubts.assign(file=_RECOVERY, message=doubts["message"] + " See Recovery.")
        notes = pd.concat([notes, doubts], ignore_index=True) if len(notes) else doubts
    notes = notes.assign(**{key: notes[key].map(without_folders) for key in _COLUMNS})
    notes = notes.assign(kind=notes.get("topic", notes["message"]).astype(object).fillna(notes["message"]))
    urgent, routine = (matching(notes, attention=flag) for flag in (True, False))
    flags = [Flag("left out", text, is_urgent=True) for text in _omissions(results)]
    if apart := [f"{person}: {what}" for person, what in standing_out(overview(results)).items()]:
        message = f"Standing out from the others: {first_few(apart, 6, '; ')}. See People."
        flags.append(Flag("people", message, is_urgent=True))
    yield from [*flags, *_flags(urgent, page, is_urgent=True)] or ["Nothing was flagged."]
    if len(routine):
        yield Fold(f"{count(len(routine), 'note')} on what was done", list(_flags(routine, page)))


def _omissions(results: Results) -> Iterator[str]:
    """Say who and what is missing from the results."""
    if len(exclusions := results.table_or_empty("exclusions.tsv")):
        yield f"Excluded: {excluded(exclusions)}. The reasons are under Data quality and exclusions."
    if len(lost := matching(results.per_person("contrasts"), estimable=False)):
        who, contrasts = listed(lost["participant_id"], 6), listed(lost["glm"] + "." + lost["contrast"], 4)
        yield f"Not every contrast could be estimated for {who}: see {contrasts}."
    for first, own in groups(read_tests(results).dropna(subset="why_not_tested"), "why_not_tested"):
        names = listed(own["glm"] + ": " + own["contrast"] + " (" + own["test"] + ")", 3)
        yield f"Not tested: {names}. Reason: {first['why_not_tested']}"


def _flags(notes: pd.DataFrame, page: Page, is_urgent: bool = False) -> Iterator[Block]:
    kinds = list(groups(notes, "kind"))
    for first, alike in kinds[:_MOST_KINDS]:
        others = None
        if len(alike) > 1:
            others = Fold(f"{len(alike) - 1} more like it", [page.table(alike, _COLUMNS, first["file"])])
        yield Flag(first["place"][:_MOST_CHARACTERS], first["message"][:_MOST_CHARACTERS], is_urgent, others)
    if rest := [alike for _, alike in kinds[_MOST_KINDS:]]:
        tables = [page.table(own, _COLUMNS, it["file"], 1000) for it, own in groups(pd.concat(rest), "file")]
        yield Fold(count(sum(map(len, rest)), "more note"), tables, is_open=is_urgent)
