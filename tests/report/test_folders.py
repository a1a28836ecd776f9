"""Folders that lack most of what a full analysis writes."""

import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import trialwise
from tests.pipeline.bandit import ANALYSIS, write_bandit
from tests.report.study import Report, write_maps
from trialwise.bids import write_table
from trialwise.pipeline import commands
from trialwise.pipeline.workers import Workers
from trialwise.report import write_report
from trialwise.report.page import Page
from trialwise.report.sections.population import population
from trialwise.simulate.tasks import simulate_task

_NO_MODELS = '[glm.plain.events.outcome]\n[glm.plain.contrasts]\nany = "outcome"\n'


def test_fit_alone_claims_no_imaging_although_the_analysis_has_designs(tmp_path):
    bids = write_bandit(tmp_path / "bids")
    rule = "[recover.rule]\noutcome = \"random.uniform < where(simulated.choice == 'B', 0.7, 0.3)\"\n"
    check = '[behaviour.checks.wins]\nvalue = "reward"\n[recover]\nagents = 8\n'
    (bids / "analysis.toml").write_text(ANALYSIS + check + rule)
    out = commands.fit(bids, tmp_path / "out", None, (), Workers()).root
    report = Report(out)
    assert not {"designs", "maps", "regions"} & report.sections.keys()
    assert "voxel" not in report.sections["methods"] and "Brain" not in report.sections["findings"]
    assert "These data are simulated" not in report.sections["head"]
    drawn = (out / "figures" / "responses_rescorla_wagner.svg").read_text(encoding="utf-8")
    assert "Simulated agents" in drawn and "data against model" in drawn
    assert "outside the agents' band in 0 of 1 condition" in report.sections["findings"]

    assert "recovery" not in report.sections
    summary = commands.recover(bids, out, None, (), Workers()).summary
    recovered = Report(out)
    assert all(f"{r:.3g}" in recovered.sections["recovery"] for r in summary["spearman"])
    assert "rank correlations" in recovered.sections["findings"]
    assert "the agents copy so few people" in recovered.sections["attention"]
    assert "8 agents were simulated" in recovered.sections["methods"]
    assert Report(commands.fit(bids, out, None, (), Workers()).root).source == recovered.source


def test_the_methods_claim_no_learning_of_a_model_that_has_none(tmp_path):
    made = simulate_task("gain_loss", participants=2, trials=40)
    methods = Report(trialwise.fit(made.trials, made.analysis, out=tmp_path).root).sections["methods"]
    assert "The model was given" in methods and "did not enter the likelihood." in methods
    assert "carried over" not in methods and "taught" not in methods


def test_one_participant_gets_their_own_map_and_no_group_claim(tmp_path):
    report = Report(trialwise.run(write_bandit(tmp_path / "bids", people=1), tmp_path / "out", nprocs=1).root)
    assert "They say nothing of other people" in report.sections["findings"]
    assert "sub-01, learning: rpe" in report.sections["maps"]
    assert "Family-wise" not in report.sections["methods"]


def test_one_slice_in_another_template_without_models_or_regions(tmp_path):
    bids = write_bandit(tmp_path / "bids", people=2, shape=(6, 5, 1))
    for path in list(bids.rglob("*_space-*")):
        path.rename(path.with_name(path.name.replace("MNI152NLin2009cAsym", "StudyTemplate")))
    for path in bids.rglob("*_desc-preproc_bold.json"):
        confounds = pd.DataFrame(
            {"csf": np.random.default_rng(0).normal(size=60), "jump": np.arange(60) == 9}
        )
        name = f"{path.name.partition('_space')[0]}_desc-confounds_timeseries.tsv"
        write_table(confounds.astype(float), path.with_name(name))
    (bids / "analysis.toml").write_text(
        _NO_MODELS + '[first_level]\nconfounds = ["c*"]\ncensor = "jump > 0"\n'
    )
    report = Report(trialwise.run(bids, tmp_path / "out", nprocs=1).root)
    assert not {"behaviour", "models", "variables", "regions"} & report.sections.keys()
    assert "plain: any" in report.sections["maps"]
    assert '"template": null' in report.source
    assert "too few rearrangements" in report.sections["findings"]
    assert "regressors were csf. In all, 4 volumes had a spike regressor" in report.sections["methods"]


@pytest.mark.parametrize(
    ("with_cosines", "sources", "sentence"),
    [
        ((), ["filter", "filter"], "high-pass filter with a cutoff of 128 s."),
        ((1, 2), ["preprocessing", "preprocessing"], "by the cosine regressors of the preprocessing."),
        ((1,), ["preprocessing", "filter"], "preprocessing in 1 run. Slow drifts were removed by a discrete"),
    ],
)
def test_the_methods_name_the_drift_model_that_ran_beside_compcor(tmp_path, with_cosines, sources, sentence):
    bids, rng = write_bandit(tmp_path / "bids", people=1), np.random.default_rng(0)
    for run, path in enumerate(sorted(bids.rglob("*_desc-preproc_bold.json")), start=1):
        confounds = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a_comp_cor_00", "spike_rate"])
        if run in with_cosines:
            confounds["cosine00"] = np.cos(np.pi * (np.arange(60) + 0.5) / 60)
        name = f"{path.name.partition('_space')[0]}_desc-confounds_timeseries.tsv"
        write_table(confounds, path.with_name(name))
    (bids / "analysis.toml").write_text(
        _NO_MODELS + '[first_level]\nconfounds = ["compcor1", "spike_rate"]\n'
    )
    results = trialwise.run(bids, tmp_path / "out", nprocs=1)
    methods = Report(results.root).sections["methods"]
    assert list(results.per_person("diagnostics")["drift_source"]) == sources
    assert sentence in methods
    assert ("cosine regressors of the preprocessing" in methods) == bool(with_cosines)
    assert "regressors were a comp cor 00 and spike rate. No volume was censored." in methods


def test_results_are_read_from_a_folder_named_as_text(study):
    results = trialwise.Results(str(study))
    assert (
        list(results.designs) == ["learning", "parts", "cells", "cells_6mm"]
        and len(results.trials()) == 8 * 2 * 20
    )
    assert results.image(results.layout.statmap("sub-03", "parts", "outcome", "effect"))[0].shape == (5, 5, 5)
    assert list(results.design_matrix("sub-01_task-bandit_run-2", "learning")) == [
        "outcome",
        "outcome.rpe",
        "constant",
    ]
    assert results.table_or_empty("group/peak.tsv").empty
    with pytest.raises(trialwise.InputError, match=r"has not been written.*group/peaks\.tsv"):
        results.table("group/peak.tsv")


def test_maps_of_noise_find_nothing_and_get_no_anatomy_without_a_space(tmp_path):
    out = commands.group(write_maps(tmp_path / "maps", 0), tmp_path / "out", None, None, Workers()).root
    report = Report(out)
    assert "Nothing survives" in report.sections["findings"]
    assert "10 participants" in report.sections["head"]
    assert "No anatomy is drawn" in report.sections["maps"] and "★" not in report.sections["maps"]


def test_eighty_peoples_notes_become_one_entry_without_their_folders(planted, tmp_path):
    results = shutil.copytree(planted, tmp_path / "results")
    notes = [
        (f"sub-{n:02}", f"/home/a b/sub-{n:02}/x.tsv: {n} trials lack a value.", True, "gaps")
        for n in range(80)
    ]
    notes.append(("rois.small", "It is small.", True, None))
    write_table(
        pd.DataFrame(notes, columns=["place", "message", "attention", "topic"]), results / "notes.tsv"
    )
    write_report(results, tmp_path)
    report = Report(tmp_path)
    assert report.source.count('<div class="flag urgent">') == 2
    assert "x.tsv: 0 trials lack a value. 79 more like it" in report.sections["attention"]
    assert "/home" not in report.source


def test_like_doubts_about_recovery_lead_to_their_own_file_and_section(planted, tmp_path):
    results = shutil.copytree(planted, tmp_path / "results")
    (results / "behaviour").mkdir(exist_ok=True)
    doubts = pd.DataFrame({"place": ["recover, a", "recover, b"], "message": "Too few.", "attention": True})
    write_table(doubts, results / "behaviour/recovery_notes.tsv")
    write_report(results, tmp_path)
    text = Report(tmp_path).sections["attention"]
    assert re.search(r"Too few\. See Recovery\. 1 more like it .* Save behaviour/recovery_notes\.tsv", text)


def test_population_means_share_a_panel_and_each_terms_effects_have_their_own(tmp_path):
    terms = {"mean": np.nan, "arm = a": np.nan, "arm = b": np.nan, "arm: b - a": 0.01, "age": 0.6}
    table = pd.DataFrame(
        {"model": "rw", "parameter": "alpha", "term": list(terms), "p": list(terms.values())}
    )
    table = table.assign(n=9, estimate=[0.4, 0.3, 0.5, 0.2, 0.001], ci_low=-0.1, ci_high=0.7)
    (tmp_path / "behaviour").mkdir()
    write_table(table, tmp_path / "behaviour/population.tsv")
    verdict, _ = population(trialwise.Results(tmp_path), Page(tmp_path))
    assert verdict.endswith("1 has an uncorrected p < 0.05: arm: b - a on rw.alpha (0.2, p = 0.01).")
    panels = ElementTree.parse(tmp_path / "figures/population_rw.svg").getroot()
    assert [[text for text in panel.itertext() if text[0].isalpha()][1:] for panel in panels] == [
        ["mean", "arm = a", "arm = b", "Mean of alpha"],
        ["arm: b - a", "Effect of arm on alpha"],
        ["age", "Effect of age on alpha"],
    ]


def test_a_level_named_like_a_kind_of_term_does_not_change_the_methods(tmp_path):
    maps = write_maps(tmp_path / "maps", 0)
    table = pd.read_csv(maps, sep="\t")
    arms = np.resize(["least", "meanest"], len(table))
    table.assign(arm=arms, g_factor=np.sqrt(np.arange(len(table)))).to_csv(maps, sep="\t", index=False)
    analysis = tmp_path / "analysis.toml"
    analysis.write_text('[group.tests]\narms = { model = "arm" }\ng = { model = "g_factor" }\n')
    methods = Report(commands.group(maps, tmp_path / "out", analysis, None, Workers()).root).sections[
        "methods"
    ]
    assert "the difference meanest minus least, in a model of arm, without assuming equal" in methods
    assert "the slope of g factor, in a model of g factor." in methods
