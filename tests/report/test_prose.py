"""Expressions in the words of the Methods."""

from types import SimpleNamespace

import pandas as pd
import pytest

from trialwise.expressions import grouped, rowwise
from trialwise.report.methods.prose import Prose

COLUMNS = {"is_cue": "trial_type == 'cue'", "is_mid": "5 <= x < 15", "own": "own == 1", "half": "x / 2"}


@pytest.fixture
def prose():
    models = pd.DataFrame({"model": ["rw", "rw", "ph"]})
    return Prose(SimpleNamespace(designs={}, settings={"columns": COLUMNS}, table_or_empty=lambda _: models))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("not is_cue or flag", 'trial type was not "cue" or flag was true'),
        (
            "a > 1 and not is_mid",
            "a was over 1 and (x was under 5 or x was at least 15)",
        ),
        ("not (a in [1, 2] and not missing(`b c`))", "a was not one of 1 and 2 or b c was missing"),
        ("not own", "own was false"),
        ("a - (b - c) / (d / e) != -f ** 2", "a - (b - c) / (d / e) was not -(f to the power 2)"),
        (
            "ph.rpe - 1 <= max(y, by=run_id)",
            "the prediction error from model 2 minus 1 was at most the maximum (within each run) of y",
        ),
        ("ok == true and id != 12345678901234", "ok was true and id was not 12345678901234"),
    ],
)
def test_a_condition_keeps_its_meaning(prose, text, expected):
    assert prose.holds(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("mean(abs(x), by=run)", "the mean (within each run) of the absolute value of x"),
        ("sum(center(x, by=run))", "the sum of the mean-centred value (within each run) of x"),
        ("abs(clip(x, 0, 1))", "the absolute value of (x limited to the range from 0 to 1)"),
        ("x ** 2 * 3 + y % 2", "((x to the power 2) times 3) plus (y modulo 2)"),
        ("x - rw.value * 2", "x minus (the value from model 1 times 2)"),
        ("ends_with(kind, '_win')", 'whether kind ended with "_win"'),
    ],
)
def test_a_value_shows_what_each_operation_applies_to(prose, text, expected):
    assert prose.value(text) == expected


@pytest.mark.parametrize(("name", "number"), [*rowwise.FUNCTIONS, *grouped.FUNCTIONS])
def test_every_function_has_words_for_all_its_arguments(prose, name, number):
    arguments = ["X", "Y", "Z"][:number]
    said = prose.value(f"{name}({', '.join(arguments)})")
    assert all(each in said for each in arguments) and f"{name}(" not in said


def test_a_condition_is_defined_only_where_its_name_is_used_and_deep_nesting_stays_as_written(prose):
    deep = "1 < (" * 30 + "is_cue" + ") < 2" * 30
    assert prose.definitions(COLUMNS) == ["own was whether own was 1", "half was x / 2"]
    assert prose.value(deep) == deep
    assert prose.definitions(COLUMNS)[0] == 'is cue was whether trial type was "cue"'
