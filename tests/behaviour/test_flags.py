"""Which findings about people's fits ask for attention."""

from types import SimpleNamespace

import pytest

from trialwise.behaviour import tables


@pytest.mark.parametrize(
    ("flags", "status", "n", "is_side_fit", "attention"),
    [
        ([], "on_bound", 6, False, True),
        ([], "on_bound", 4, False, False),
        ([], "flat", 6, False, False),
        (["chance"], "ok", 1, True, False),
        (["chance"], "ok", 1, False, True),
    ],
)
def test_many_people_on_a_bound_matter_more_than_one_side_fit_at_chance(
    monkeypatch, flags, status, n, is_side_fit, attention
):
    parts = [SimpleNamespace(name=f"sub-{number}") for number in range(27)]
    monkeypatch.setattr(
        tables, "_findings", lambda _: [(0, part, flags, {"alpha": status}) for part in parts[:n]]
    )
    problem = SimpleNamespace(parts=parts, plan=SimpleNamespace(place="behaviour", apart=is_side_fit))
    (note,) = tables.flag_notes(SimpleNamespace(problem=problem, population=None))
    assert f"{n} of 27" in note.message and note.attention == attention
