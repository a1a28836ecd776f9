"""What the report says, against the truth planted and the settings used."""

import re
import shutil
from xml.etree import ElementTree

import matplotlib
import pytest

from tests.pipeline.bandit import contents
from tests.report.study import LEVELS, Report
from trialwise.bids import read_written_table
from trialwise.report import write_report


@pytest.fixture(scope="module")
def report(study):
    return Report(study)


def test_the_sections_stand_in_order(report):
    expected = """head findings attention behaviour models variables designs quality people maps conjunctions
        regions statistics time-courses comparisons sweeps extras methods settings"""
    assert list(report.sections) == expected.split()
    assert "These data are simulated." in report.sections["head"]


def test_the_findings_are_the_planted_ones(report):
    findings = report.sections["findings"]
    assert "parts: outcome The contrast is outcome.reward." in findings
    assert "-expectation, test both_parts. Nowhere is it shown that every part holds." in findings
    assert "The design parts predicts the signal best in centre." in findings
    assert "for alpha from 0.1 to 0.9" in findings
    assert "not corrected across designs or tests" in findings


def test_exclusions_and_every_flagged_note_are_pointed_out(report, study):
    assert "Excluded: 1 participant and 1 run." in report.sections["attention"]
    assert "sub-02_task-bandit_run-2 the imaging analysis" in report.sections["quality"]
    for message in read_written_table(study / "notes.tsv")["message"]:
        assert message in report.sections["attention"]


def test_each_slope_has_its_meaning_beside_its_design_map_and_regions(report, study):
    sentences = {
        text for path in study.glob("sub-01/func/*_terms.tsv") for text in read_written_table(path)["meaning"]
    }
    assert len(sentences) == 4
    for section in ("designs", "maps", "regions"):
        assert all(sentence in report.sections[section] for sentence in sentences)


def test_the_methods_give_the_settings_that_were_used(report):
    text, references = report.sections["methods"].split("References")
    for phrase in (
        "The data were simulated.",
        "We excluded 1 run from the imaging analysis.",
        "3 starting points",
        "given reward as the outcome, as well as choice.",
        "8 participants (15 runs of 60 volumes, TR 2 s)",
        "4 mm FWHM",
        "cutoff of 100 s",
        "There were no confound regressors.",
        "Design 2 had the events of design 1, except that outcome events were modulated by reward and the "
        "value from model 1, and had their modulators mean-centred within each condition and run, and",
        'the contrast "early" averaged the conditions where third was 1; "middle"',
        "third was 1 if onset was under 35, or else 2 if onset was under 70, or else 3.",
        "In the results, design 1 is learning, 2 is parts, 3 is cells and 4 is cells_6mm.",
        "all possible rearrangements",
        'the conjunction of the contrasts "outcome" and negative "expectation"',
        "the mask centre.nii.gz (27 voxels)",
        "cross-validated over runs and the halves of a single run",
    ):
        assert phrase in text
    cited = set(re.findall(r"([A-Z]\w+)(?: et al\.| and [A-Z]\w+)?, (\d{4})", text))
    assert len(cited) == len(re.findall(r"\(\d{4}\)", references)) >= 6
    assert all(re.search(rf"{author} [^(]*\({year}\)", references) for author, year in cited)


def test_markup_makes_no_element_in_the_page_or_in_a_figure(report, study):
    assert report.tags.count("script") == 5 and "iframe" not in report.tags
    figures = {path.stem: ElementTree.parse(path).getroot() for path in study.glob("figures/*.svg")}
    assert not any(
        re.search("}(b|img|script)$", node.tag) for root in figures.values() for node in root.iter()
    )
    for name in ("statistic_by_arm", "regions_learning_test_arms", "time_course_outcome"):
        assert all(level in "".join(figures[name].itertext()) for level in LEVELS)


def test_no_folder_of_the_user_is_shown(report, study):
    assert "private home" in str(study)
    assert "private home" not in (study / "analysis.toml").read_text(encoding="utf-8")
    assert "private home" not in report.source


def test_the_same_results_give_the_same_bytes_elsewhere_and_in_any_style(study, tmp_path):
    moved = shutil.copytree(study, tmp_path / "moved")
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True}):
        write_report(moved, tmp_path / "again")
    first = {
        name: digest
        for name, digest in contents(study).items()
        if name.startswith(("report", "figures")) and not name.startswith("figures/brain")
    }
    assert contents(tmp_path / "again") == first
