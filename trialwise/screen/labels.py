"""Labels that only a few people have, in place of one that the others have."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from trialwise.expressions.syntax import spell_column
from trialwise.screen.questions import Question, as_column
from trialwise.screen.sample import Sample

_MOST_LABELS = 30


def odd_labels(sample: Sample, text: str | None, rows: "pd.Index[Any]") -> Iterator[Question]:
    """Question a rare label behind an expression that resembles a usual one, or stands in for a named one."""
    if sample.unjoined is not sample:
        sample, rows = sample.unjoined, sample.unjoined.table.index
    named = {label for each in sample.behind(text or "true") for label in each.texts}
    for values in sample.sources(text or "true", rows):
        column, x = str(values.name), spell_column(str(values.name))
        if values.dtype != "str" or column in ("participant_id", "run_id") or values.nunique() > _MOST_LABELS:
            continue
        counts = pd.crosstab(sample.run[values.index], values.to_numpy())
        for label in counts.columns[(counts > 0).mean() <= 0.5].difference(list(named)):
            own, others = counts[counts[label] > 0], counts[counts[label] == 0]
            # Several people who have nothing but this label are a group of the study.
            is_group = len(sample.people_of(own.index)) > 1 and (own.sum(axis=1) == own[label]).all()
            for usual in others.columns[(others > 0).mean() > 0.8]:
                is_frequent = own[label].min() >= max(3, others[usual].median() / 2)
                replaces = usual in named and is_frequent and not (is_group or own[usual].any())
                if (replaces or _resembles(label, usual)) and sample.stand_alone(own.index):
                    line = as_column(column, f"where({x} == '{label}', '{usual}', {x})")
                    found = f'"{column}" is "{label}" on {own[label].sum()} rows here, and in no other run.'
                    question = f'{found} Does it mean "{usual}"? If so, {line}.'
                    yield Question(tuple(own.index), column, (label,), question)
                    break


def _resembles(label: str, usual: str) -> bool:
    """Tell "wins" for "win" from "block3" beside "block2", "cue_b" beside "cue_a", and "incorrect"."""
    shorter, longer = sorted((label.casefold(), usual.casefold()), key=len)
    parts = [re.findall(r"\d+|(?<![a-z])[a-z](?![a-z])", each) for each in (shorter, longer)]
    opposite = re.fullmatch(r"(in|un|non?|not)[\W_]?", longer.removesuffix(shorter))
    is_alike = difflib.SequenceMatcher(None, shorter, longer).ratio() >= 0.75
    return is_alike and parts[0] == parts[1] and not opposite
