"""Who stands out, and each person's own motion, designs, fits and weights."""

import csv
import json
from collections.abc import Iterator
from io import StringIO
from itertools import product

import numpy as np
import pandas as pd
from pydantic_core import from_json

from trialwise.arrays import Floats
from trialwise.outputs import Results
from trialwise.outputs.tables import Row, matching, rows
from trialwise.report import charts
from trialwise.report.blocks import Block, Fold, People, Remark
from trialwise.report.page import MARKED, TARGET, Budget, Page
from trialwise.report.peaks import BRAIN, MEAN, is_personal, kept, map_key
from trialwise.report.sections.quality import EXCLUSIONS, RUNS, read_exclusions, read_motion, read_runs
from trialwise.report.svg import RED, Panel
from trialwise.report.volumes import deflated
from trialwise.report.wording import headings, listed, shown

_PERSON = "participant_id"
# A column's title, what is taken of a person's rows, and whether high (1) or low (-1) values are the worry.
_MEASURES = {
    "fd_mean": ("Mean displacement (mm)", "mean", 1),
    "fd_max": ("Largest displacement (mm)", "max", 1),
    "share_censored": ("Censored volumes (%)", "mean", 1),
    "tsnr": ("Lowest temporal SNR", "min", -1),
    "residual_autocorrelation": ("Highest residual autocorrelation", "max", 1),
    "n_modelled": ("Modelled events", "sum", -1),
    "variance_inflation": ("Highest variance inflation", "max", 1),
    "pseudo_r2": ("Pseudo-R² of the fit", "mean", -1),
    "weight": ("Lowest weight", "min", -1),
}
_FENCE, _FEWEST = 3, 5
_LEAST_SPREAD = {"share_censored": 0.5, "variance_inflation": 0.25}
# Reading the matrices' text is the cost. Designs past this are read by the browser, from the folder.
_MATRIX_BYTES = 120_000_000
_FITS = headings("model level pseudo_r2 bic flags")
_ESTIMATES = headings("model level parameter estimate se status")
_CONTRASTS = headings("glm contrast link n_runs variance_inflation reason")
_WEIGHTS = headings("glm contrast test weight")
_CELLS = headings("glm run_id cell n_modelled n_unmodulated")


def best_fit(results: Results) -> str | None:
    """Name the fit with the lowest summed BIC in the main comparison."""
    main = matching(results.table_or_empty("behaviour/comparison.tsv"), comparison="all")
    return str(main.sort_values("bic", kind="stable")["model"].iloc[0]) if len(main) else None


@kept
def overview(results: Results) -> pd.DataFrame:
    """Give each person's measures, and mark those beyond Tukey's far fence on the worrying side."""
    glm, weights = next(iter(results.designs), None), matching(_weights(results), test=MEAN)
    fit = matching(results.table_or_empty("behaviour/parameters.tsv"), model=best_fit(results))
    counts = (matching(results.per_person(kind), glm=glm) for kind in ("cells", "contrasts"))
    names = sorted({*results.people, *read_exclusions(results).get(_PERSON, []), *weights.get(_PERSON, [])})
    table = pd.DataFrame(index=names)
    sources = [read_runs(results), *counts, fit.filter([_PERSON, "pseudo_r2"]), weights]
    for source, key in product(sources, _MEASURES):
        if key in source and source[key].notna().any():
            table[key] = source.groupby(_PERSON)[key].agg(_MEASURES[key][1]).astype(float)
            worry = table[key] * _MEASURES[key][2]
            low, high = worry.quantile([0.25, 0.75])
            # Where most people have the same value, a slight difference should not stand out.
            far = high + _FENCE * max(high - low, 0.02 * abs(high), _LEAST_SPREAD.get(key, 0))
            table[MARKED + key] = (worry > far) & (worry.count() >= _FEWEST)
    return table


def _weights(results: Results) -> pd.DataFrame:
    return matching(results.table_or_empty("group/weights.tsv"), volume=BRAIN)


def standing_out(table: pd.DataFrame) -> dict[str, str]:
    """Say for each person who stands out in what."""
    found = {
        person: listed(_MEASURES[key][0] for key in _MEASURES if row.get(MARKED + key))
        for person, row in zip(table.index, rows(table), strict=True)
    }
    return {person: what for person, what in found.items() if what}


def people(results: Results, page: Page) -> Iterator[Block]:
    if not len(table := overview(results)):
        return
    apart, excluded = standing_out(table), read_exclusions(results)
    left_out = {row[_PERSON]: "runs" for row in rows(excluded)}
    left_out |= {row[_PERSON]: f"from {row['scope']}" for row in rows(matching(excluded, run_id="all"))}
    names = sorted(table.index, key=lambda name: name not in apart and name not in left_out)
    shown_table = table.loc[names].assign(
        link=names,
        left_out=[left_out.get(name, "") for name in names],
        **{TARGET: [json.dumps({"to": "person", "person": name}) for name in names]},
    )
    titles = {key: title for key, (title, *_) in _MEASURES.items() if key in table}
    yield page.table(shown_table, {"link": "Participant", "left_out": "Excluded", **titles}, most=2000)
    sources = [f"the design {glm}" for glm in list(results.designs)[:1]]
    sources += [f"the fit {fit}" for fit in [best_fit(results)] if fit]
    yield Remark(
        f"A marked value lies over {_FENCE} interquartile ranges beyond the quartile. It calls for a look, "
        "not for exclusion. Displacement is framewise, and weights are those of the one-sample maps."
        + f" The values are from {listed(sources)}."
        * bool(sources)
    )
    if titles:
        panels = [_strip(table[key], table[MARKED + key], title) for key, title in titles.items()]
        figure = page.figure(panels, "quality", "Each dot is a person, and a cross one who stands out.")
        yield Fold("How these values are spread", [figure])
    yield People({"people": dict(_cards(results, page, list(table.index))), "first": names[0]})


def _strip(values: pd.Series, is_marked: pd.Series, title: str) -> Panel:
    y = charts.spread(len(values))
    panel = Panel(x=title, rows=[""]).add("dot", values.mask(is_marked), y)
    return panel.add("cross", values.where(is_marked), y, RED)


def _cards(results: Results, page: Page, names: list[str]) -> Iterator[tuple[str, str]]:
    """Yield what people.js shows of each person, deflated."""
    contrasts = results.per_person("contrasts")
    targets = [_own_map(results, row) for row in rows(contrasts)]
    links = ["Show" * bool(target) for target in targets]
    tables = {
        "Exclusions": (read_exclusions(results), EXCLUSIONS),
        "Runs": (read_runs(results), RUNS),
        "Contrasts": (contrasts.assign(link=links, target=targets), _CONTRASTS),
        "Trials": (results.per_person("cells"), _CELLS),
        "Weight in the group's maps": (_weights(results), _WEIGHTS),
        "Fits": (results.table_or_empty("behaviour/parameters.tsv"), _FITS),
        "Parameters": (results.table_or_empty("behaviour/estimates.tsv"), _ESTIMATES),
    }
    cards: dict[str, Row] = {name: {"tables": {}, "runs": {}, "shapes": {}} for name in names}
    for title, (frame, titles) in tables.items():
        columns = page.columns(frame, titles, len(frame))
        for person, *cells in zip(frame.get(_PERSON, pd.Series()).tolist(), *columns.values(), strict=True):
            if person in cards:
                own = cards[person]["tables"].setdefault(title, [list(columns)])
                own.append([[cell.text, cell.target] if cell.target else cell.text for cell in cells])
    _add_runs(results, cards)
    for name, card in cards.items():
        yield name, deflated(json.dumps(card | {"shapes": list(card["shapes"])}).encode())


def _own_map(results: Results, row: Row) -> str:
    """Lead to a person's map. Where there is no group, it stands among the tested ones."""
    test, person = (row[_PERSON], "") if is_personal(results) else (MEAN, row[_PERSON])
    has_z = not person or "z" in results.designs[row["glm"]]["first_level"].get("maps", "z")
    target = {"to": "viewer", "key": map_key(row | {"test": test}), "person": person}
    return json.dumps(target) if row["estimable"] and has_z else ""


@kept
def fitted_runs(results: Results) -> list[Row]:
    """List the diagnostics of each run under each design, with the `path` of its matrix."""
    trials = {row["run_id"]: results.root / row["trials"] for row in rows(results.table("runs.tsv"))}
    return [
        row | {"path": trials[row["run_id"]].with_name(results.layout.design_name(row["run_id"], row["glm"]))}
        for row in rows(results.per_person("diagnostics"))
    ]


def _add_runs(results: Results, cards: dict[str, Row]) -> None:
    """Add each run's motion and designs. Designs share many regressors, so each shape is kept once."""
    if not results.designs:
        return
    room, fitted, sizes = Budget(_MATRIX_BYTES), fitted_runs(results), dict.fromkeys(results.designs, 0)
    for row in fitted:
        sizes[row["glm"]] += row["path"].stat().st_size
    embedded = {glm for glm, size in sizes.items() if room.spend(size)}
    known: dict[tuple[str, int], dict[str, int]] = {}
    for row in fitted:
        card, run = cards[row[_PERSON]], row["run_id"]
        if run not in card["runs"]:
            moved = np.nan_to_num(read_motion(results).get(run, [])).round(3).tolist()
            card["runs"][run] = {"volumes": row["n_volumes"], "motion": moved, "designs": {}}
        lost = f"{shown(row.get('censored_volumes'))} {shown(row.get('bad_volumes'))}".split()
        design = card["runs"][run]["designs"][row["glm"]] = {"file": row["path"].name, "censored": lost}
        if row["glm"] in embedded:
            text = row["path"].read_text(encoding="utf-8")
            if (key := (run, hash(text))) not in known:
                known[key] = _shapes(text, card["shapes"])
            design["columns"] = list(known[key].items())


def read_matrix(text: str) -> tuple[list[str], Floats]:
    """Return a design matrix's names and columns. Its numbers are read twice as fast as JSON."""
    lines = StringIO(text)
    names = [name.removeprefix("'") for name in next(csv.reader(lines, delimiter="\t"))]
    numbers = from_json("[" + lines.read().strip().replace("\t", ",").replace("\n", ",") + "]")
    return names, np.fromiter(numbers, float, len(numbers)).reshape(-1, len(names)).T


def _shapes(matrix: str, shapes: dict[str, int]) -> dict[str, int]:
    """Turn each column into a letter for each volume, from its lowest value to its highest, and number it."""
    names, values = read_matrix(matrix)
    low, size = values.min(axis=1, keepdims=True), np.ptp(values, axis=1, keepdims=True)
    letters = (np.rint(25 * (values - low) / np.where(size > 0, size, 1)) + ord("a")).astype(np.uint8)
    numbers = (shapes.setdefault(own.tobytes().decode(), len(shapes)) for own in letters)
    return dict(zip(names, numbers, strict=True))
