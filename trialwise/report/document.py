"""Puts the sections in order, and writes them as one file."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from trialwise.outputs import Results
from trialwise.report import methods
from trialwise.report.blocks import Block, Flag
from trialwise.report.page import Page
from trialwise.report.sections import (
    attention,
    behaviour,
    comparisons,
    conjunctions,
    designs,
    extras,
    findings,
    maps,
    models,
    people,
    population,
    predictions,
    quality,
    recovery,
    regions,
    settings,
    statistics,
    sweeps,
    time_courses,
    variables,
)
from trialwise.report.wording import asset

_SECTIONS: dict[str, tuple[str, Callable[[Results, Page], Iterable[Block]]]] = {
    "findings": ("What was found", findings.findings),
    "attention": ("What needs attention", attention.attention),
    "behaviour": ("Behaviour and fits", behaviour.behaviour),
    "models": ("Model comparison", models.models),
    "checks": ("Predictive checks", predictions.checks),
    "recovery": ("Recovery", recovery.recovery),
    "population": ("Population effects", population.population),
    "variables": ("Trial-wise variables", variables.variables),
    "designs": ("Designs", designs.designs),
    "quality": ("Data quality and exclusions", quality.quality),
    "people": ("People", people.people),
    "maps": ("Brain maps", maps.maps),
    "conjunctions": ("Conjunctions", conjunctions.conjunctions),
    "regions": ("Regions of interest", regions.regions),
    "statistics": ("Statistics", statistics.statistics),
    "time-courses": ("Time courses", time_courses.time_courses),
    "comparisons": ("Which design does the brain follow?", comparisons.comparisons),
    "sweeps": ("Does the result depend on the fit?", sweeps.sweeps),
    "extras": ("Extras", extras.extras),
    "methods": ("Methods", methods.methods),
    "settings": ("Settings and software", settings.settings),
}
# Room goes to those who ask first. The per-design sections can be endless, so they take what is left.
_LAST_SERVED = ("maps", "statistics", "regions", "designs")


def write_report(root: Path, folder: Path) -> None:
    """Write `folder/report.html` and `folder/figures/` from the output folder `root`.

    The same results give the same bytes, wherever they lie.
    """
    results = Results(root)
    page = Page(folder, results.layout.unit)
    folder.mkdir(parents=True, exist_ok=True)
    order = [*(key for key in _SECTIONS if key not in _LAST_SERVED), *_LAST_SERVED]
    content = {key: list(_SECTIONS[key][1](results, page)) for key in order}
    style, scripts = asset("report.css"), {key: asset(f"{key}.js") for key in ("page", "people", "viewer")}
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    html = jinja.from_string(asset("report.html.jinja")).render(
        name=results.description["Name"],
        is_simulated=results.description.get("Simulated", False),
        facts=findings.facts(results),
        sections=[(key, title, content[key]) for key, (title, _) in _SECTIONS.items() if content[key]],
        needs_attention=any(isinstance(block, Flag) for block in content["attention"]),
        style=style,
        scripts=scripts,
        policy=(
            f"default-src 'none'; img-src data:; style-src {_digest(style)}; "
            f"script-src {' '.join(map(_digest, scripts.values()))}; base-uri 'none'; form-action 'none'"
        ),
    )
    (folder / "report.html").write_text(html, encoding="utf-8", newline="\n")


def _digest(source: str) -> str:
    """Name a script or style sheet that the browser may use."""
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
