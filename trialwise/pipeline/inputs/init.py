"""`trialwise init`: a first analysis file, written from a data set's tasks and columns."""

import json
import keyword
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from trialwise.bids import find_tasks
from trialwise.bids.derivatives import NO_SPACE, derivatives_in, labels, preferred_spaces
from trialwise.bids.logs import TABLES
from trialwise.bids.patterns import all_files, describe, likely_pattern, other_images
from trialwise.bids.tree import BOLD
from trialwise.errors import InputError
from trialwise.expressions.syntax import spell_column
from trialwise.pipeline.inputs import Inputs, load_inputs
from trialwise.pipeline.inputs.proposals import MAX_LEVELS, Proposal, is_numeric, named, propose, quoted
from trialwise.settings.file import parse_analysis

_ADDED_COLUMNS = ("participant_id", "run_id")

_LATER_SECTIONS = """\
# [exclude]
# participants = []
# motion = "mean(framewise_displacement) > 0.3"

# [first_level]
# smoothing_mm = 8
# confounds = ["motion"]    # or "motion24", "compcor", "scrub", column names and patterns
# scaling = "percent"       # "none" if the mean was removed from the images

# [rois.striatum]
# sphere = [-10, 12, -6]
# radius_mm = 8
"""


def init_text(source: Path) -> str:
    """Return a commented analysis file for a data set, a table or a folder of logs."""
    tasks = find_tasks(source) if source.is_dir() else []
    data, inputs, found = _first_readable(source, [{"task": task} for task in tasks] or _ways_to_logs(source))
    trials = pd.concat(inputs.trials.values(), ignore_index=True)
    head = "[data]\n"
    for key, value in data.items():
        others = [task for task in tasks if task != value]
        head += _line("files.events", value["events"]) if key == "files" else _line(key, value, *others)
    if source.is_dir():
        head += _images(source, data.get("task"))
    proposed = {"missing": found.missing, "trial_id": found.complete and found.trial_id}
    head += "".join(f"{key} = {_toml(value)}    # a proposal\n" for key, value in proposed.items() if value)
    if not found.missing:
        head += (
            '# missing = { choice = ["NoResp"], RT = [0] }    # how missed trials are coded, if not as n/a\n'
        )
    unscanned = all(run.aside for own in inputs.runs.values() for run in own)
    scanned = source.is_dir() and "onset" in trials and not (unscanned and found.complete)
    sections = [
        _comment(f"An analysis of {inputs.name}: {len(inputs.trials)} participants, {len(trials)} events.")
        + _comment("Edit it, then test it with `trialwise check`.")
        + "".join(_comment(f"Not read: {faults[0]}") for faults in list(inputs.failures.values())[:3]),
        head,
        _described(
            "Columns of the trials:", trials.drop(columns=list(_ADDED_COLUMNS)), trials["participant_id"]
        ),
        _described(
            "Columns of participants.tsv, for group tests:", inputs.people, inputs.people.index.to_series()
        ),
        _behaviour(found),
        *((_design(found), _LATER_SECTIONS) if scanned else ()),
    ]
    return "\n".join(filter(None, sections))


def _ways_to_logs(source: Path) -> Iterator[dict[str, Any]]:
    """Yield settings under which the logs may be readable, the simplest first."""
    yield {}
    tables = [path for path in all_files(source) if path.suffix.lower() in TABLES]
    for folder, _ in Counter(f"{path.parent.as_posix()}/*{path.suffix}" for path in tables).most_common(2):
        yield {"files": {"events": folder}}
    for pattern, _ in Counter(map(likely_pattern, tables)).most_common(3):
        yield {"files": {"events": pattern}}
    yield {"participant_column": "ID"}


def _first_readable(source: Path, ways: Iterable[dict[str, Any]]) -> tuple[dict[str, Any], Inputs, Proposal]:
    """Return the first [data] that gives a model to everyone, or else the best that can be read."""
    read, errors = [], []
    for data in ways:
        try:
            inputs = load_inputs(source, parse_analysis({"data": data}, source), images=False)
        except InputError as error:
            errors.append(error)
            continue
        read.append((data, inputs, found := propose(pd.concat(inputs.trials.values(), ignore_index=True))))
        if found.complete and not inputs.failures:
            break
    if not read:
        raise errors[0]
    return max(read, key=lambda each: (bool(each[2].complete), len(each[2].inputs), len(each[1].trials)))


def _images(bids: Path, task: str | None) -> str:
    text = ""
    found = {}
    for tree in derivatives_in(bids / "derivatives"):
        series = [file for file in tree.all_files(BOLD) if file.entities.get("desc") == "preproc"]
        if series := [file for file in series if task in (None, file.entities.get("task"))]:
            found[tree.root.relative_to(bids).as_posix()] = series
    if not found and (others := describe(other_images(bids, ()))):
        text += _comment(f"Images were found as {others}. Name the preprocessed series, such as:")
        text += (
            '# files.bold = "spm/{participant}/run{run}/swr*.nii"    # and files.confounds, tr and space\n'
        )
    elif not found:
        text += '# derivatives = "derivatives/fmriprep"    # no preprocessed images of this task were found\n'
    else:
        series = next(iter(found.values()))
        spaces = preferred_spaces(series)
        text += _line("derivatives", *found) + _line("space", *spaces)
        series = [file for file in series if file.entities.get("space", NO_SPACE) == spaces[0]]
        if open_choices := {
            key: values for key in ("cohort", "res", "den") if len(values := labels(series, key)) > 1
        }:
            text += _line("entities", {key: values[-1] for key, values in open_choices.items()})
    return text


def _described(title: str, table: pd.DataFrame, people: pd.Series) -> str:
    """List columns with their values, but for names, dates and the like, since analysis files are shared."""
    lines = []
    for name, values in table.items():
        holders = people.groupby(values).nunique()
        personal = not is_numeric(values) and people.nunique() > 1 and (holders == 1).mean() > 0.5
        summary = f"{len(holders)} values, mostly one person's own" if personal else _summary(values)
        lines.append(_comment(f"{name}: {summary}", indent="  "))
    return _comment(title) + "".join(lines) if lines else ""


def _summary(column: pd.Series) -> str:
    values = column.dropna()
    gaps = f"; {len(column) - len(values)} missing" if column.hasnans else ""
    if values.empty:
        return "always missing"
    levels = sorted(values.unique())
    if is_numeric(column) and len(levels) > MAX_LEVELS:
        return f"{levels[0]:g} to {levels[-1]:g}{gaps}"
    shown = [f"{level:g}" if is_numeric(column) else str(level)[:40] for level in levels[:MAX_LEVELS]]
    return ", ".join(shown) + (f", ... ({len(levels)} values)" if levels[MAX_LEVELS:] else "") + gaps


def _behaviour(found: Proposal) -> str:
    text = _table("columns", found.columns) + "\n" if found.columns else ""
    if not found.complete:
        learning = {"choice": "my_choice", "outcome": "my_reward"} if len(found.inputs) < 3 else {}
        text += _comment(f"The columns do not plainly give all the inputs of a model. {found.remark}")
        text += f"# [behaviour]\n# models = {_toml([found.model])}\n"
        return text + f"# inputs = {_toml(learning | found.inputs)}\n"
    rival = ["two_rates" if "choice" in found.inputs else "pearce_hall"] * bool(found.outcome)
    text += "[behaviour]\n"
    text += _comment(f"These are a proposal, from the columns. Check each one. {found.remark}")
    text += _line("inputs", found.inputs) + _line("models", [found.model, *rival])
    if found.conditions:
        text += _line("trials", " and ".join(found.conditions))
    if found.outcome:
        text += (
            '# reset = "run"    # if each run starts afresh; by default, learning carries over\n'
            "# A choice must name the option, and not its side or key if options change places.\n"
            "# If cues or pairs are learnt separately, their column is the input context.\n"
        )
    return text


def _design(found: Proposal) -> str:
    """One event per trial type, except that outcomes, where a model has them, carry its prediction error."""
    events: dict[str, dict[str, Any]] = {}
    contrasts = {}
    others, condition = (trials := found.table), []
    if found.complete and (outcome := found.outcome):
        events["outcome"] = (
            {"where": f"not missing({spell_column(outcome)})"} if trials[outcome].hasnans else {}
        )
        events["outcome"] |= {"duration": 0, "modulators": ["rescorla_wagner.rpe"]}
        contrasts["rpe"] = "outcome.rpe"
        if onsets := [name for name in named(trials, "outcome_onset") if is_numeric(trials[name])]:
            events["outcome"]["onset"] = spell_column(onsets[0])
        else:
            others, condition = trials[trials[outcome].isna()], [f"missing({spell_column(outcome)})"]
    elif found.model == "gain_loss" and found.complete:
        events["gamble"], contrasts["value"] = {"modulators": ["gain_loss.value"]}, "gamble.value"
        others = trials[:0]
    for name, (rows, where) in _by_trial_type(others, taken=[*events, *contrasts]).items():
        events[name] = {"where": " and ".join([*where, *condition])} if where or condition else {}
        if "duration" not in rows or not (rows["duration"] > 0).all():
            events[name]["duration"] = 0
        elif rows["onset"].max() > 60 and (rows["duration"] > rows["onset"]).all():
            events[name]["duration"] = "duration - onset"  # the column holds end times
        contrasts[name] = name
    text = "# An event may also take split = [...] and modulators = [...], both lists of columns.\n"
    text += '# To plot a split, give each cell a contrast, as in a = { of = "EVENT", where = "X == 1" }.\n'
    for name, settings in events.items():
        text += _table(f"glm.main.events.{name}", settings) + "\n"
    return text + _table("glm.main.contrasts", contrasts)


def _by_trial_type(rows: pd.DataFrame, taken: Iterable[str]) -> dict[str, tuple[pd.DataFrame, list[str]]]:
    """Return an event name, its rows and any condition on them, for each trial type."""
    if rows.empty:
        return {}
    levels = rows["trial_type"].dropna().unique() if "trial_type" in rows else []
    if not 1 < len(levels) <= MAX_LEVELS or not all(map(quoted, levels)):
        return {"trial": (rows, [])}
    events, used = {}, {*taken, "constant"}
    for level, own in rows.groupby("trial_type"):
        words = re.findall(r"[a-z0-9]+", str(level).casefold()[:40])
        name = "_".join(words if words and words[0][0].isalpha() else ["type", *words])
        while name.replace("_", "") in used or keyword.iskeyword(name):
            name += "2"
        used.add(name.replace("_", ""))
        events[name] = (own, [f"trial_type == {quoted(str(level))}"])
    return events


def _table(name: str, settings: Mapping[str, object]) -> str:
    return f"[{name}]\n" + "".join(_line(key, value) for key, value in settings.items())


def _line(key: str, value: object, *others: object) -> str:
    """Return a key set to a value, with any other choices in a comment."""
    remark = _comment("or: " + ", ".join(map(_toml, others))) if others else ""
    return f"{key} = {_toml(value)}\n{remark}"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        keys = {key: key if re.fullmatch("[A-Za-z_]+", key) else _toml(key) for key in value}
        return "{ " + ", ".join(f"{keys[key]} = {_toml(item)}" for key, item in value.items()) + " }"
    # JSON's strings, numbers and arrays are TOML's too, but for the delete character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _comment(text: str, indent: str = "") -> str:
    """Return text as comment lines, which nothing in it can break out of."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    lines = textwrap.fill(printable, 100, initial_indent=f"# {indent}", subsequent_indent=f"# {indent * 2}")
    return f"{lines}\n"
