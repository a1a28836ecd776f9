"""Numbers that do not belong in their column: codes, strays, other units and other codings."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from trialwise.arrays import Floats
from trialwise.errors import first_few
from trialwise.expressions.syntax import spell_column
from trialwise.screen.questions import Question, as_column, as_missing, literal
from trialwise.screen.sample import Sample, Values

RESPONSE_TIME = re.compile(r"(?i)(?<![a-z])(?:rt|(?:response|reaction).?time)s?(?![a-z])")
_RATING = re.compile(r"(?<![a-z])(rating|confidence|certainty|liking|likert|arousal|pleasant)", re.IGNORECASE)
FEW_VALUES = 10
_ROUND = re.compile(r"-?(0\.0*)?([1-8]|[127]5|125|\d\d?50)0*")
_CODE = re.compile(r"-?(9{2,}8?|8{3,}|7{3,})(\.9+)?|-(9|88|77)|-?3276[78]|65535")
# In spans of the other values: how far beyond them a stray lies, and how far even a jackpot cannot.
_STRAY, _BEYOND_JACKPOT = 3, 100
# Runs in other units differ from the usual by the first factor, and from the nearest other by the second.
_OTHER_UNITS, _APART = 7, 4


def question_amounts(sample: Sample, text: str, values: Values, *, units: bool = True) -> list[Question]:
    """Screen what an expression gives, and blame a column behind it if one shows the same fault."""
    sources = [each.astype(float) for each in sample.sources(text, values.index) if each.dtype.kind in "fi"]
    formulas = " ".join(each.text for each in sample.behind(text))

    def traced(check: Callable[[Sample, Values], Iterator[Question]]) -> list[Question]:
        found = list(check(sample, values))
        return found and ([question for each in sources for question in check(sample, each)] or found)

    # A z-score or a comparison hides a code. With `where`, the user may have dealt with it.
    codes = (question for each in sources if "where" not in formulas for question in _codes(sample, each))
    hidden = [each for each in codes if not any(literal(code) in formulas for code in each.doubted)]
    checks = [_codes, *[_other_units, other_coding] * units, _strays]
    # Each kind of fault would also set the later checks off.
    return hidden or next(filter(None, map(traced, checks)), [])


def _codes(sample: Sample, values: Values) -> Iterator[Question]:
    """Question the numbers that programs write for "no value", where they lie outside the others."""
    distinct = np.unique(values)
    is_code = distinct == distinct.round(2)
    is_code[is_code] = [bool(_CODE.fullmatch(f"{x:.12g}")) for x in distinct[is_code]]
    if len(rest := distinct[~is_code]) < 2:
        return
    codes = distinct[is_code & (np.abs(distinct - (rest[0] + rest[-1]) / 2) > np.ptp(rest))]
    if len(rest) > 5:
        step, lowest = np.median(np.diff(rest)), values == rest[0]
        # A lone -1 may be the tail of whole amounts, and a frequent one the loss of a task.
        is_apart = rest[1] + 1 > 1.5 * step and (lowest.sum() > 1 or step != 1 or len(rest) <= FEW_VALUES)
        if rest[0] == -1 and rest[1] >= 0 and is_apart and lowest.mean() < 0.3:
            codes = np.append(codes, -1)
        elif RESPONSE_TIME.search(str(values.name)) and rest[2] > 0 and len(rest) > FEW_VALUES:
            codes = np.append(codes, rest[rest <= 0])
    yield from _outside(sample, values, codes)


def _strays(sample: Sample, values: Values) -> Iterator[Question]:
    """Question values beyond a wide gap, unless they look like a task's rare large amounts."""
    is_time, is_rating = (each.search(str(values.name)) for each in (RESPONSE_TIME, _RATING))
    for sign in (1, -1) if (n_values := values.nunique()) > 2 else ():
        signed = sign * values.to_numpy()
        distinct, (low, high) = np.unique(signed), np.quantile(signed, [0.1, 0.7], method="nearest")
        upper, size = distinct[distinct >= high], np.quantile(np.abs(signed[signed != 0]), 0.75)
        below, above = upper[:-1], upper[1:]
        gaps = (above - below) / np.where(below > low, below - low, np.inf)
        # Where amounts are skewed, the largest may by chance be many times the next.
        chance = np.minimum(np.abs(below / size) ** (2 + (low >= 0)), 50)
        skips = (below >= distinct[2]) & (above - below > 0.9 * (below - distinct[0]))
        off_scale = bool(is_rating and n_values <= FEW_VALUES) & skips & (above >= 8)
        if (wide := np.flatnonzero((gaps > _STRAY) & (above > below * chance) | off_scale)).size:
            far = values[signed >= above[wide[0]]]
            is_round = not is_time and all(_ROUND.fullmatch(literal(x)) for x in far.unique())
            recurs = len(far) > 1 or sample.n_people <= FEW_VALUES / 2
            is_shared = far.nunique() > 1 and len(set(sample.person[far.index])) > max(1, sample.n_people / 3)
            if is_rating or gaps[wide[0]] > _BEYOND_JACKPOT or not (is_shared or (is_round and recurs)):
                yield from _outside(sample, values, np.unique(far))


def _outside(sample: Sample, values: Values, odd: Floats) -> Iterator[Question]:
    if odd.size:
        column, rest, hits = str(values.name), values[~values.isin(odd)], values[values.isin(odd)]
        mend = as_missing(column, odd[:20]) if column in sample.table else "make it None with where()"
        text = (
            f'"{column}" is {first_few(list(map(literal, odd)), 3)} on {len(hits)} of {len(values)} rows, '
            f"and otherwise lies between {rest.min():.4g} and {rest.max():.4g}. Is that a code or a slip? "
            f"If so, {mend}."
        )
        yield Question(sample.runs_of(hits), column, tuple(odd.tolist()), text)


def _other_units(sample: Sample, values: Values) -> Iterator[Question]:
    """Question runs whose values are all many times larger or smaller. A small spread alone is no sign."""
    sizes = pd.Series(np.log(values[values != 0].abs()))
    runs = sizes.groupby(sample.run[sizes.index]).agg(["mean", "max", "std", "size"])
    runs = runs[runs["size"] >= 4].sort_values("mean")
    groups = [own for _, own in runs.groupby((runs["mean"].diff() > np.log(_APART)).cumsum())]
    usual = max(groups, key=len, default=runs)
    for own in (each for each in groups if each is not usual):
        shift, peak = (own[name].median() - usual[name].median() for name in ("mean", "max"))
        chance = 5 * runs["std"].median() / np.sqrt(own["size"].sum())
        theirs, others = (sizes[np.isin(sample.run[sizes.index], each.index)] for each in (own, usual))
        # Someone who keeps to the small stakes gets amounts that the others get too.
        is_familiar = others.nunique() <= FEW_VALUES and theirs.isin(others).mean() > 0.5
        is_far = abs(shift) > max(np.log(_OTHER_UNITS), chance) and peak * np.sign(shift) > np.log(_APART)
        odd, factor = list(own.index), 10 ** round(abs(shift) / np.log(10))
        # No condition pays a thousand times as much, or is that much slower.
        least = 10 if RESPONSE_TIME.search(str(values.name)) else 1000
        stops = sample.stand_alone(odd) or (factor >= least and own["std"].median() > 0.01)
        if is_far and not is_familiar and (stops or len(sample.people_of(odd)) < sample.n_people):
            here, most = (f"around {np.exp(each['mean'].median()):.3g}" for each in (own, usual))
            finding = f"is {here} in size here, and {most} in other runs. Is it in other units?"
            formula = f"{spell_column(str(values.name))} {'/' if shift > 0 else '*'} {factor}"
            yield _unlike(sample, str(values.name), odd, finding, formula, stops)


def other_coding(sample: Sample, values: Values) -> Iterator[Question]:
    """Question runs in which one of a column's few values has given way to one that no other run has."""
    if values.nunique() > FEW_VALUES:
        return
    held = {str(run): frozenset(own) for run, own in values.groupby(sample.run[values.index])}
    usual, count = Counter(held.values()).most_common(1)[0] if held else (frozenset(), 0)
    if not 2 <= len(usual) <= 4 or count < max(2, len(held) / 2):
        return
    ordinary = frozenset().union(*(own for own in held.values() if own >= usual))
    for coding in dict.fromkeys(own for own in held.values() if len(own) == len(usual) and own - ordinary):
        people = sample.people_of([run for run, own in held.items() if own == coding])
        # A run may hold only one of its person's codes.
        theirs = (run for run in held if sample.owner[run] in people)
        runs = [run for run in theirs if held[run] <= coding and held[run] - usual]
        if len(people) < sample.n_people and values.isin(coding - ordinary).sum() >= 3:
            formula = x = spell_column(str(values.name))
            same = coding & usual if values.dtype == "str" else frozenset()
            for old, new in zip(sorted(coding - same), sorted(usual - same), strict=True):
                if old != new:
                    formula = f"where({x} == {literal(old)}, {literal(new)}, {formula})".replace('"', "'")
            here, most = (", ".join(map(literal, sorted(each))) for each in (coding, usual))
            finding = f"holds {here} here, and {most} in other runs. Are these the same in other codes?"
            yield _unlike(sample, str(values.name), runs, finding, formula, sample.stand_alone(runs))


def _unlike(sample: Sample, name: str, runs: list[str], finding: str, formula: str, stops: bool) -> Question:
    line = as_column(name, sample.only_in(runs, formula, spell_column(name)))
    text = f'"{name}" {finding} If so, {line if name in sample.table else "convert them"}.'
    return Question(sample.names(runs), name, sample.names(runs), text, stops)
