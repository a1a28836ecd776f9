"""The report in headless Chromium."""

import os
import re
import shutil
from xml.etree import ElementTree

import nibabel as nib
import numpy as np
import pypdfium2
import pytest
from playwright.sync_api import expect, sync_playwright

import trialwise
from tests.pipeline.bandit import write_bandit
from tests.report.study import COLUMN, LABEL, NAME, write_maps
from trialwise import Results
from trialwise.pipeline import commands
from trialwise.pipeline.workers import Workers
from trialwise.report import write_report
from trialwise.report.wording import p_value
from trialwise.simulate.tasks import simulate_task

# Only a failure waits this long; a busy machine may need more than the usual 5 s.
expect.set_options(timeout=30_000)

# Per slice: how many pixels are warm and cool, and where the warm ones lie, as shares of the canvas.
_COLOURED = """id => {
  const canvas = document.getElementById(id), size = canvas.width;
  const { data } = canvas.getContext("2d").getImageData(0, 0, size, size);
  let warm = 0, cool = 0, x = 0, y = 0;
  for (let i = 0; i < size * size; i++) {
    const excess = data[4 * i] - data[4 * i + 2];
    if (excess > 50) { warm++; x += i % size; y += Math.floor(i / size); }
    if (excess < -50) cool++;
  }
  return { warm, cool, x: x / warm / size, y: y / warm / size };
}"""


# Where a panel's means are drawn.
_MEANS = """panel => [...panel.querySelectorAll("path[fill=white]")]
  .map(mark => parseFloat(mark.getAttribute("d").slice(1)))"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One tab for all tests, and all that it should never do: log, fail, ask or fetch."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser, events = playwright.chromium.launch(executable_path=program), []
        page = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"])
        for event in ("console", "pageerror", "dialog"):
            page.on(event, events.append)
        page.on(
            "request", lambda sent: re.match(r"data:|blob:|.*/lone\.html", sent.url) or events.append(sent)
        )
        yield page, events, tmp_path_factory.mktemp("lone")


@pytest.fixture
def visit(shared):
    """Open a lone copy of a report, unless it is open already."""
    page, events, home = shared

    def open_report(folder):
        (copy := home / folder.parent.name / "lone.html").parent.mkdir(exist_ok=True)
        if not page.url.startswith(copy.as_uri()):
            shutil.copy(folder / "report.html", copy)
            page.goto(copy.as_uri())
        return settled(page)

    yield open_report
    found, events[:] = events[:], []
    assert found == []


def settled(page):
    expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return page


def choose(page, menu, label):
    texts = page.locator(f"#{menu} option").all_text_contents()
    page.select_option(f"#{menu}", index=[text.removesuffix(" ★") for text in texts].index(label))
    return settled(page)


def go(page, mm):
    for axis, value in enumerate(mm):
        page.fill(f"#mm-{axis}", str(value))
        page.press(f"#mm-{axis}", "Enter")


def saved(page, button):
    with page.expect_download() as download:
        button.dispatch_event("click")
    return download.value.suggested_filename, download.value.path().read_bytes()


def table_rows(locator):
    return locator.locator("tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.textContent))")


def place(page):
    return [float(page.input_value(f"#mm-{axis}")) for axis in range(3)]


def z_at(folder, mm, pattern="group/*"):
    (image,) = map(nib.load, folder.glob(f"{pattern}_stat-z_statmap.nii.gz"))
    voxel = np.rint(nib.affines.apply_affine(np.linalg.inv(image.affine), mm)).astype(int)
    return image.get_fdata()[tuple(voxel)]


def test_the_viewer_shows_a_left_effect_on_the_left_with_its_value(visit, planted):
    page = visit(planted)
    assert place(page) == [-30, 12, 6]
    assert page.inner_text("#value") == f"The z score here is {z_at(planted, [-30, 12, 6]):.1f}"
    page.select_option("#rule", index=2)
    axial = page.evaluate(_COLOURED, "slice-2")
    assert axial["x"] < 0.4 and axial["y"] < 0.4  # left, and in front
    assert axial["cool"] == pytest.approx(axial["warm"], rel=0.2)  # one voxel each


def test_peaks_clicks_coordinates_and_the_threshold_move_the_viewer(visit, planted):
    page = visit(planted)
    page.locator("#viewer").get_by_role("button", name="24, -24, 6").click()
    expect(page.locator("#value")).to_have_text(f"The z score here is {z_at(planted, [24, -24, 6]):.1f}")

    spot, box = page.evaluate(_COLOURED, "slice-2"), page.locator("#slice-2").bounding_box()
    page.locator("#slice-2").click(position={"x": spot["x"] * box["width"], "y": spot["y"] * box["height"]})
    assert place(page) == pytest.approx([-30, 12, 6], abs=2)

    page.fill("#threshold", "1")
    assert page.evaluate(_COLOURED, "slice-2")["warm"] > 10 * spot["warm"]

    page.fill("#mm-0", "80")
    page.press("#mm-0", "Enter")
    expect(page.locator("#value")).to_have_text("Not analysed here")


def test_every_map_and_figure_loads_and_markup_stays_text(visit, study):
    page = visit(study)
    assert page.inner_text("h1") == NAME
    assert page.title().startswith(NAME)
    assert LABEL in page.text_content("#statistics summary")
    assert page.text_content("#extras th") == COLUMN
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
    assert page.locator("[data-name^='figures/'] .panels").count() == len([*study.glob("figures/*.svg")])

    titles = page.locator("#map option").all_text_contents()
    assert {"parts: outcome ★", "comparison code: neither"} <= set(titles)
    for index in (len(titles) - 1, 0):
        page.select_option("#map", value=str(index))
        expect(page.locator(".panel:visible h3")).to_have_text(titles[index].removesuffix(" ★"))


def test_a_jump_of_the_head_stands_out_and_leads_to_that_persons_run_and_map(visit, study):
    page = visit(study)
    assert re.search(r"sub-05: [^;]*Largest displacement", page.inner_text("#attention"))
    overview = page.locator("#people table").first
    assert "1.5" in overview.locator("tr", has_text="sub-05").locator(".marked").all_inner_texts()
    overview.get_by_role("button", name="sub-05").click()
    choose(settled(page), "person-run", "sub-05_task-bandit_run-2")
    traces = choose(page, "person-design", "parts").locator("#person-traces")
    assert "0 to 1.50 mm" in traces.text_content() and traces.locator("output").inner_text() == "17"
    matrix = Results(study).design_matrix("sub-05_task-bandit_run-2", "parts")
    points = traces.locator("polyline").nth(2).get_attribute("points").split()
    assert np.corrcoef([float(each.split(",")[1]) for each in points], matrix["outcome.reward"])[0, 1] < -0.99

    weight = Results(study)["weights"].query(
        "participant_id == 'sub-05' and volume == 'brain' and glm == 'parts'"
    )
    assert ["outcome", "mean", f"{weight['weight'].iloc[0]:.3g}"] in table_rows(page.locator("#person"))
    assert "two_rates" in page.text_content("#person-tables")
    go(page, [6, 3, 9])
    page.locator("#person tr", has_text="outcome").get_by_role("button", name="Show").click()
    shown = float(settled(page).inner_text("#value").split()[-1])
    assert shown == pytest.approx(z_at(study, [6, 3, 9], "sub-05/func/*parts_contrast-outcome"), abs=0.11)
    choose(page, "whose", "the group")


def test_excluded_people_and_runs_are_shown_with_their_reasons(visit, study):
    page = visit(study)
    listed = {row[0]: row[1] for row in table_rows(page.locator("#people table").first)}
    assert (listed["sub-09"], listed["sub-02"], listed["sub-01"]) == ("from everything", "runs", "")
    reasons = Results(study)["exclusions"].set_index("participant_id")["reason"]
    for person, runs in (("sub-09", []), ("sub-02", ["sub-02_task-bandit_run-1"])):
        assert reasons[person] in choose(page, "person-name", person).inner_text("#person-tables")
        assert page.locator("#person-run option").all_text_contents() == runs


def test_figures_tables_and_the_methods_are_saved_from_the_lone_page(visit, study):
    page = visit(study)
    figure = page.locator("[data-name='figures/statistic_by_arm.svg']")
    name, content = saved(page, figure.locator("[data-action=saveFigure]"))
    assert name == "statistic_by_arm.svg" and figure.locator("a").get_attribute("href") == f"./figures/{name}"
    assert ElementTree.canonicalize(content.decode()) == ElementTree.canonicalize(
        from_file=study / "figures" / name
    )
    _, content = saved(page, page.locator("#extras [data-action=saveFigure]"))
    assert content == (study / "extras/mine/figure.png").read_bytes()
    name, content = saved(page, page.locator("#extras [data-action=saveTable]"))
    assert (name, content.decode().splitlines()) == ("table.tsv", [COLUMN, LABEL, "'=1+1"])
    assert saved(page, page.locator("#save-slices"))[1].startswith(b"\x89PNG")

    page.get_by_role("button", name="Copy the Methods").click()
    expect(page.locator("[data-action=copyMethods]")).to_have_text("Copied")
    text = page.evaluate("navigator.clipboard.readText()")
    assert text.startswith("Data and software\n\nThe data were simulated.") and "Winkler AM" in text
    assert 'differences among the contrasts "early", "middle" and "late" of design 3' in text
    assert re.search(r"Design 4 repeated design 3\. In design 4, images were smoothed [^.]* FWHM\.\n", text)
    assert not re.search(r"[a-z]_[a-z]|==|[a-z]\(", text.replace(COLUMN, ""))


def test_a_split_terms_cells_share_an_axis_that_has_a_unit(visit, study):
    panel = visit(study).locator("[data-name='figures/regions_cells_outcome_reward.svg'] svg")
    labels = " ".join(panel.locator("text").all_text_contents())
    assert "early (third == 1)" in labels and "Effect (% of voxel mean per unit of reward)" in labels
    means = (
        Results(study)["roi_values"].query("glm == 'cells'").groupby("contrast", sort=False)["value"].mean()
    )
    assert np.corrcoef(panel.evaluate(_MEANS), means)[0, 1] > 0.999


def test_the_line_that_the_report_offers_for_a_split_terms_cells_draws_them(visit, tmp_path):
    bids = write_bandit(tmp_path / "bids", people=3)
    analysis = (
        'figures.maps = "none"\nrois.centre = { sphere = [6, 6, 6], radius_mm = 4 }\n'
        'glm.main.events.outcome.split = ["choice", "reward"]\n'
        '[glm.main.contrasts]\nwon = { of = "outcome", weights = "2 * reward - 1" }\n'
    )
    (bids / "analysis.toml").write_text(analysis)
    page = visit(trialwise.run(bids, tmp_path / "without" / "out", nprocs=1).root)
    line = re.search(r"NAME = \{.*\}", page.text_content("#regions"))[0]
    lines = (
        line.replace("NAME", name).replace("VALUE", value) for name, value in (("no", "0"), ("yes", "1"))
    )
    (bids / "analysis.toml").write_text(analysis + "\n".join(lines))
    page = visit(trialwise.run(bids, tmp_path / "with" / "out", nprocs=1).root)
    panel = page.locator("[data-name='figures/regions_main_outcome.svg'] svg")
    assert {"no (reward == 0)", "yes (reward == 1)"} <= set(panel.locator("text").all_text_contents())
    assert len(panel.evaluate(_MEANS)) == 2 and "NAME =" not in page.text_content("#regions")


def test_each_p_stands_with_its_term_and_tests_that_found_nothing_are_named(visit, study):
    page, results = visit(study), Results(study)
    growth = results["statistics"].query("name == 'growth'").dropna(subset="p_family").set_index("term")
    assert growth["p_family"].min() == pytest.approx(3 * growth["p"].min())
    found = [row for row in table_rows(page.locator("#findings")) if row[0] == "growth"]
    assert len(found) == 1 and {"third", p_value(growth["p_family"]["third"])} <= set(found[0])
    text = page.text_content("#findings")
    assert f"growth, arm (p = {p_value(growth['p_family']['arm'])})" in text
    null = page.locator("#findings details", has_text="Nothing survives").locator("li").all_inner_texts()
    assert "parts: outcome, test falls" in null and "parts: outcome" not in null

    rows = table_rows(page.locator("#findings"))
    start = next(place for place, row in enumerate(rows) if row[0].startswith("parts: outcome The"))
    assert "the change in the response to outcome per unit of reward" in rows[start][0]
    peaks = results["peaks"].query("glm == 'parts' and contrast == 'outcome' and test == 'mean'")
    for row, (_, own) in zip(rows[start + 1 : start + 3], peaks.groupby("volume"), strict=True):
        assert row[rows[0].index("Peak p")] == p_value(own["p_family"].min())


def test_people_on_a_bound_are_flagged_before_one_side_fit_at_chance(visit, shared, tmp_path):
    trials = simulate_task("rescorla_wagner", participants=7, trials=300).trials
    trials = trials.assign(kind=LABEL, half=np.where(trials["trial"] > 150, "late", "early"))
    careless = trials.query("participant_id == 'sub-01' and half == 'late'").index
    trials.loc[careless, "choice"] = np.random.default_rng(0).permutation(trials.loc[careless, "choice"])
    halves = {"model": "rescorla_wagner", "by": ["half"]}
    bounded = halves | {"vary": ["alpha"], "bounds": {"alpha": [0.9, 1]}}
    behaviour = {"fits": {"side": halves | {"reset": "half"}, "bounded": bounded}, "fit": "mle", "starts": 2}
    behaviour |= {"inputs": {"choice": "choice", "outcome": "outcome"}, "trials": f"kind == '{LABEL}'"}
    report = trialwise.fit(trials, {"behaviour": behaviour}, out=tmp_path).root / "report.html"
    (page := shared[0]).goto(report.rename(tmp_path / "lone.html").as_uri())
    urgent, at_chance = page.locator("#attention .urgent").all_text_contents(), "chance for 1 of 14"
    assert any("alpha.early lies on a bound" in flag for flag in urgent)
    assert at_chance in page.text_content("#attention") and not any(at_chance in flag for flag in urgent)
    methods = page.inner_text("#methods")
    assert "fitted with a separate alpha for each level of half" in methods
    assert f'where kind was "{LABEL}"' in methods and page.locator("iframe").count() == 0


def test_place_outline_and_threshold_stay_and_an_untested_tail_keeps_its_value(visit, study):
    page = choose(choose(visit(study), "map", "learning: rpe"), "region", "none")
    go(page, [0, 12, 3])
    page.fill("#threshold", "1.2")
    choose(page, "map", "parts: outcome, test falls")
    assert (place(page), page.input_value("#region"), page.input_value("#threshold")) == (
        [0, 12, 3],
        "-1",
        "1.2",
    )
    assert "negative tail only" in page.inner_text(".panel:visible")
    z = z_at(study, [0, 12, 3], "group/*test-falls")
    assert (
        z > 2 and page.inner_text("#value") == f"The z score here is {z:.1f}, in the tail that is not tested"
    )
    assert page.evaluate(_COLOURED, "slice-2")["warm"] == 0

    choose(page, "map", "cells: cells.early, cells.middle, cells.late, test thirds")
    values, grid = Results(study).image(next(study.glob("group/*test-thirds_stat-z_*")))
    go(page, grid.to_mm(np.argwhere(values == np.nanmin(values))[0]))
    assert f"is {np.nanmin(values):.1f}" in page.inner_text("#value")


def test_conjunctions_and_sweeps_show_their_files_numbers(visit, study):
    page, results = visit(study), Results(study)
    for file, section, query in (
        ("roi_tests", "conjunctions", "test == 'both_parts'"),
        ("sweeps", "sweeps", "n > 0"),
    ):
        cells = {cell for row in table_rows(page.locator(f"#{section}")) for cell in row}
        assert {f"{t:.3g}" for t in results[file].query(query)["t"]} <= cells
    assert page.locator("#sweeps svg", has_text="alpha").count() == 3
    page.locator("#conjunctions [data-target]").first.click()
    expect(page.locator(".panel:visible h3")).to_have_text("parts: outcome & -expectation, test both_parts")


def test_enter_on_a_peak_moves_the_focus_to_the_viewer_and_back_returns(visit, study):
    page = visit(study)
    (peak := page.locator("#findings [data-target]").first).press("Enter")
    expect(page.locator("#map")).to_be_focused()
    expect(page.locator("#slice-0")).to_be_in_viewport()
    page.go_back()
    expect(peak).to_be_focused()
    expect(peak).to_be_in_viewport()


def test_axes_say_what_they_show_and_an_empty_table_says_so(visit, study):
    page = visit(study)
    for name in ("growth", "trend"):
        texts = " ".join(page.locator(f"[data-name='figures/statistic_{name}.svg'] text").all_text_contents())
        assert "Effect in centre (% of voxel mean per unit of reward)" in texts and "cells.early" not in texts
    assert "Predictor of each value (1, 2, 3)" in texts
    assert "This table has no rows. extras/mine/void.tsv" in page.inner_text("#extras")


def test_on_a_phone_figures_keep_their_text_size_and_can_be_enlarged(visit, study):
    page = visit(study)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    figure = page.locator("#behaviour figure:visible").first
    heights = [figure.locator("text").first.bounding_box()["height"]]
    figure.get_by_role("button", name="Enlarge").click()
    heights.append(figure.locator("text").first.bounding_box()["height"])
    figure.get_by_role("button", name="Shrink").click()
    page.set_viewport_size({"width": 1280, "height": 720})
    assert heights[0] >= 12 and heights[1] >= 24


def test_the_pdf_has_the_closed_folds_and_every_column_on_the_paper(visit, study):
    page = visit(study)
    n_closed = page.locator("details:not([open])").count()
    document = pypdfium2.PdfDocument(page.pdf(format="A4"))
    text = "".join("".join(sheet.get_textpage().get_text_bounded().split()) for sheet in document)
    assert page.locator("details:not([open])").count() == n_closed > 10
    for table in (
        ".panel:nth-last-child(5) table",
        "#regions details:last-of-type table",
        "#quality details table",
    ):
        assert "".join("".join(table_rows(page.locator(table).first)[-1][-4:]).split()) in text
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 720})  # A4, within its margins
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    edge = page.evaluate(
        "Math.max(...[...document.querySelectorAll('table, svg')].map(t => t.getBoundingClientRect().right))"
    )
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 1280, "height": 720})
    assert edge <= 703


def test_what_the_page_has_no_room_for_is_read_from_the_folder(visit, study, tmp_path, monkeypatch):
    monkeypatch.setattr("trialwise.report.overlays._OWN_POSITIONS", 0)
    monkeypatch.setattr("trialwise.report.sections.people._MATRIX_BYTES", 0)
    write_report(study, tmp_path / "small")
    page = choose(choose(visit(tmp_path / "small"), "whose", "sub-05"), "map", "learning: rpe")
    assert "contrast-rpe_stat-z_statmap.nii.gz is not in it" in page.inner_text("#viewer-file")
    assert choose(page, "person-name", "sub-05").locator("#person-traces polyline").count() == 1
    page.set_input_files("#viewer-file input", study / "sub-05")
    expect(page.locator("#person-traces polyline")).to_have_count(4)
    go(settled(page), [12, 3, 6])
    shown = float(page.inner_text("#value").split()[-1])
    assert shown == pytest.approx(z_at(study, [12, 3, 6], "sub-05/func/*contrast-rpe"), abs=0.11)


def test_a_peak_that_survives_only_in_its_small_volume_is_shown_among_corrected_voxels(visit, tmp_path):
    maps = write_maps(tmp_path / "maps", 1.3)
    settings = '[rois.spot]\nsphere = [-30, 12, 6]\nradius_mm = 4\n[figures]\nmaps = "none"\n'
    (tmp_path / "maps" / "analysis.toml").write_text(settings)
    results = commands.group(maps, tmp_path / "out", None, None, Workers())
    best = results["peaks"].groupby("volume")["p_peak_perm"].min()
    assert best["spot"] < 0.05 < best["brain"]
    page = visit(results.root)
    for rule in (1, 2):
        page.select_option("#rule", index=rule)
        assert page.evaluate(_COLOURED, "slice-2")["warm"] > 0
