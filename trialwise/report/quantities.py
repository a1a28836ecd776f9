"""What a contrast or a per-person value is, in words and with its unit."""

from trialwise.outputs import Results
from trialwise.outputs.tables import Row, rows
from trialwise.report.peaks import kept
from trialwise.report.wording import in_units, listed, shown

_UNITS = {"percent": "% of voxel mean", "grand_mean": "% of global mean", "none": "image units"}
_LINE = {"slope": "Slope", "intercept": "Intercept", "r2": "R²"}


def definition(contrast: Row) -> str:
    """Put a contrast's settings into words."""
    terms = listed(contrast["of"]) + " jointly" * (len(contrast["of"]) > 1)
    cells = f"the cells where {contrast['where']}" if "where" in contrast else ""
    if weights := contrast.get("weights"):
        return f"the sum of {terms} over {cells or 'its cells'}, weighted by {listed(weights)}"
    if "across" in contrast:
        terms = f"the differences in {terms} between the levels of {contrast['across']}"
    if "each" in contrast:
        terms = f"{terms} at each level of {contrast['each']}"
    return terms + f" in {cells}" * bool(cells)


class Terms:
    """The terms that each contrast is made of. They are the same for everyone."""

    def __init__(self, results: Results) -> None:
        self._results, table = results, results.per_person("terms")
        self._terms: dict[tuple[str, str], list[Row]] = {}
        for row in rows(table.drop_duplicates(["glm", "contrast", "term"])):
            self._terms.setdefault((row["glm"], row["contrast"]), []).append(row)

    def meanings(self, glm: str) -> list[str]:
        """List the sentences that say what a design's terms are."""
        found = (row["meaning"] for key, own in self._terms.items() if key[0] == glm for row in own)
        return list(dict.fromkeys(found))

    def meaning(self, glm: str, contrast: str) -> str:
        if not (own := self._terms.get((glm, contrast))):
            return ""
        defined = definition(self._results.designs[glm]["contrasts"][contrast])
        return " ".join([f"The contrast is {defined}.", *(f"Here {row['meaning']}" for row in own)])

    def unit(self, glm: str, contrast: str) -> str:
        if not (own := self._terms.get((glm, contrast))):
            return "the maps' units"
        design = self._results.designs[glm]
        signal = in_units(_UNITS[design["first_level"]["scaling"]], self._results.layout.unit)
        per = {f"{'unit' if row['scale'] == 'none' else 'SD'} of {row['modulator']}" for row in own}
        if design.get("seeds") or any(event["time_order"] for event in design["events"].values()):
            return f"{signal} per unit of its regressor"
        if not any(row["modulator"] for row in own):
            return signal
        return f"{signal} per {per.pop() if len(per) == 1 else 'unit of each regressor'}"


read_terms = kept(Terms)


def value_labels(results: Results) -> dict[str, str]:
    """Label the values that `[statistics]` can name, for an axis. A user's own measure keeps its name."""
    labels, terms = {}, read_terms(results)
    values = results.table_or_empty("group/roi_values.tsv")
    for row in rows(values.drop_duplicates(["glm", "contrast", "roi"])):
        name, unit = "{glm}.{contrast}.{roi}".format(**row), terms.unit(row["glm"], row["contrast"])
        labels[name] = f"Effect in {row['roi']} ({unit})"
        labels[f"{name}.percent"] = f"Signal change in {row['roi']} (%)"
    estimates = results.table_or_empty("behaviour/estimates.tsv")
    for row in rows(estimates.drop_duplicates(["model", "parameter", "level"])):
        name = ".".join(filter(None, (row["model"], row["parameter"], shown(row["level"]))))
        labels[name] = f"Estimate of {row['parameter']}"
    for name in results.settings["statistics"]:
        labels |= {f"{name}.{part}": f"{title} of the line {name}" for part, title in _LINE.items()}
    return labels
