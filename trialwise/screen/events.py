"""The events of a design: their labels, modulators, onsets and durations."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from trialwise.design.specification import Event
from trialwise.errors import InputError
from trialwise.expressions.syntax import spell_column
from trialwise.screen.amounts import RESPONSE_TIME, question_amounts
from trialwise.screen.copies import copied_responses, copied_rows
from trialwise.screen.labels import odd_labels
from trialwise.screen.questions import Question
from trialwise.screen.sample import Sample, Values

_LONG_S = 10
Found = Iterator[Question]
Scans = Mapping[str, tuple[int, float]]


def question_events(sample: Sample, events: Sequence[Event], fitted: Collection[str], scans: Scans) -> Found:
    """`fitted` names the fits, whose variables are as large as people's parameters say."""
    for found in (*(_event(sample, event, fitted) for event in events), _onsets(sample, events, scans)):
        with suppress(InputError):
            yield from found


def _event(sample: Sample, event: Event, fitted: Collection[str]) -> Found:
    yield from odd_labels(sample, event.where, sample.table.index)
    chosen = sample.select(event.where)
    onsets, durations = (_numbers(sample, text)[chosen] for text in (event.onset, event.duration))
    rows = onsets.index[(onsets + durations).notna()]
    if rows.empty:
        return
    yield from list(_untimed(sample, onsets)) or _untimed(sample, durations)
    yield from copied_rows(sample, onsets[rows])
    overlong = list(_overlong(sample, event, onsets[rows], durations[rows]))
    yield from overlong or question_amounts(sample, event.duration, durations[rows], units=False)
    for column in event.split:
        yield from odd_labels(sample, spell_column(column), rows)
    for text in (spell_column(modulator.column) for modulator in event.modulators):
        values = _numbers(sample, text)[rows].dropna()
        yield from odd_labels(sample, text, values.index)
        if RESPONSE_TIME.search(text):
            yield from copied_responses(sample, values)
        if any(name.partition(".")[0] in fitted for each in sample.behind(text) for name in each.names):
            values = values * 0  # Only the columns behind it are screened.
        found = question_amounts(sample, text, values, units=event.scale != "run")
        # Z-scores within a person undo that person's units.
        yield from (own for own in found if event.scale == "none" or own.doubted[0] not in sample.trials)


def _term(text: str) -> str:
    return text if text.isidentifier() else f"({text})"


def _numbers(sample: Sample, text: str) -> Values:
    values = sample.evaluate(text)
    return values.astype(float) if values.dtype != "str" else pd.Series(np.nan, values.index)


def _untimed(sample: Sample, times: Values) -> Iterator[Question]:
    """Question runs in which many rows have no time. A time that follows the response is lost with it."""
    runs = times.isna().groupby(sample.run[times.index]).agg(["sum", "mean", "size"])
    many = runs["mean"] > 0.2 if times.name == "onset" else (runs["mean"] > 0.5) & (runs["mean"].min() < 0.1)
    if len(odd := runs[many & (runs["sum"] >= 3)]):
        text = (
            f'"{times.name}" is missing on {odd["sum"].sum()} of the {odd["size"].sum()} rows that an event '
            "takes, so they would not be modelled. Did they take place? If so, fill their times in, or "
            f'write runs = ["{odd.index[0]}"] under [exclude].'
        )
        yield Question(tuple(odd.index), str(times.name), tuple(odd.index), text)


def _overlong(sample: Sample, event: Event, onsets: Values, durations: Values) -> Iterator[Question]:
    """Question durations that are end times, or that outlast the next trials as milliseconds would."""
    found: dict[tuple[str, str], list[str]] = {}
    x, run_of = _term(event.duration), sample.run[onsets.index]
    for run in sample.runs_of(durations[durations >= _LONG_S]):
        starts, lengths = onsets[run_of == run].to_numpy(), durations[run_of == run].to_numpy()
        ordered, typical = np.unique(starts), np.median(lengths)
        outlasted = np.searchsorted(ordered, starts + lengths) - np.searchsorted(ordered, starts, "right")
        if len(ordered) > 2 and (lengths >= starts).all() and np.ptp(lengths - starts) < np.ptp(starts) / 2:
            found.setdefault(("end times", f"{x} - {_term(event.onset)}"), []).append(run)
        elif typical >= _LONG_S and (np.median(outlasted) >= 2 or (typical >= 200 and outlasted.any())):
            found.setdefault(("milliseconds", f"{x} / 1000"), []).append(run)
    for (cause, formula), runs in found.items():
        line = formula if len(runs) == len(set(run_of)) else sample.only_in(runs, formula, event.duration)
        text = (
            f'"{durations.name}" is around {durations[run_of == runs[0]].median():.4g} s, which outlasts '
            f'later trials. Are these {cause}? If so, write duration = "{line}" for the event.'
        )
        yield Question(sample.names(runs), str(durations.name), sample.names(runs), text)


def _onsets(sample: Sample, events: Sequence[Event], scans: Scans) -> Found:
    """Question onsets that would fit the scan as volumes or minutes, given each run's volumes and TR."""
    # An event may take only the first part of a run, so all rows count.
    texts = list(dict.fromkeys(event.onset for event in events))
    onsets = pd.concat([_numbers(sample, text) for text in texts]).dropna()
    if onsets.empty or not scans:
        return
    by_run = onsets.groupby(sample.run[onsets.index])
    runs = pd.DataFrame(scans, ["volumes", "tr"]).T
    runs = runs.assign(end=by_run.quantile(0.99, "lower"), n=by_run.nunique())
    length, pace = runs["volumes"] * runs["tr"], by_run.std().reindex(runs.index) / runs["n"]
    filled = (runs["end"] / length).between(0.7, 1.05)
    # A task that was broken off has the pace of the whole ones.
    odd = ~filled & ~(pace / pace[filled].median()).between(0.85, 1.15) & (runs["n"] >= 4)
    in_volumes = (runs["end"] / runs["volumes"]).between(0.7, 1) & ((length - runs["end"]).abs() > 30)
    in_minutes = ~in_volumes & (60 * runs["end"] / length).between(0, 1.05)
    for unit, own in ("volumes", runs[odd & in_volumes]), ("minutes", runs[odd & in_minutes].assign(tr=60)):
        if len(own):
            names, x = sample.names(list(own.index)), texts[0]
            line = sample.only_in(list(own.index), f"{_term(x)} * {own['tr'].iloc[0]:g}", x)
            text = (
                f'"{x}" ends near {own["end"].iloc[0]:.4g}, but the scan lasts {length[own.index[0]]:g} s. '
                f'Are the onsets in {unit}? If so, write onset = "{line}" for each event.'
            )
            yield Question(names, x, names, text)
