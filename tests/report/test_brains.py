"""Brain figures and FDR maps, from maps with known effects."""

from io import BytesIO

import nibabel as nib
import numpy as np
import pandas as pd
import pypdfium2
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy import stats
from statsmodels.stats.multitest import fdrcorrection

from tests.pipeline.bandit import rewritten, times
from trialwise.arrays import Grid
from trialwise.bids import write_map
from trialwise.errors import InputError
from trialwise.pipeline import commands
from trialwise.pipeline.workers import Workers
from trialwise.report.brain_views import outlined
from trialwise.report.brains import _strokes, draw_view
from trialwise.report.volumes import Overlay

SPACE = "MNI152NLin2009cAsym"
GRID = Grid((16, 8, 8), nib.affines.from_matvec(np.diag([-8.0, 8, 8]), (60, -28, -28)))


def view_of(folder, space=SPACE, **changes):
    z = np.zeros(GRID.shape)
    z[12:14, 3:5, 3:5], z[2:4, 3:5, 3:5] = 6, -3  # surviving on the left, and weak on the right
    write_map(folder / "z.nii.gz", z, GRID)
    peak = [-36, -4, -4]
    return {
        **{
            "z": folder / "z.nii.gz",
            "space": space,
            "tail": "both",
            "p": 0.001,
            "format": "png",
        },
        **{"surviving": [(None, [peak])], "places": [(peak, None)], **changes},
    }


@pytest.mark.parametrize(("space", "kinds"), [(SPACE, ["slices", "glass"]), ("T1w", ["slices"])])
def test_left_is_drawn_left_and_weak_effects_are_faint(tmp_path, space, kinds):
    drawn = list(draw_view(view_of(tmp_path, space)))
    assert [kind for kind, _, _ in drawn] == kinds
    for _, image, _ in drawn:
        pixels = imread(BytesIO(image))
        axial = pixels[:, int(0.62 * pixels.shape[1]) : int(0.92 * pixels.shape[1])]
        warmth, middle = axial[..., 0] - axial[..., 2], axial.shape[1] / 2
        assert np.nonzero(warmth > 0.5)[1].mean() < middle < np.nonzero(warmth < -0.1)[1].mean()
        assert warmth.min() > -0.4


@pytest.mark.parametrize(("angle", "kind"), [(0, "pdf"), (0.3, "png")])
def test_a_cluster_is_drawn_at_its_place_on_a_tilted_grid_and_in_a_pdf(tmp_path, angle, kind):
    peak, affine = [-36, 20, 24], np.diag([-4.0, 4, 4]) @ nib.eulerangles.euler2mat(angle, 0, angle)
    grid = Grid((40, 40, 40), nib.affines.from_matvec(affine, affine @ np.full(3, -20)))
    near = np.linalg.norm(grid.points(np.arange(grid.size)) - peak, axis=1).reshape(grid.shape) < 12
    view = view_of(tmp_path, format=kind, surviving=[(None, [peak])], places=[(peak, None)])
    write_map(view["z"], 6.0 * near, grid)
    image = next(draw_view(view))[1]
    if kind == "pdf":
        pixels = pypdfium2.PdfDocument(image)[0].render(300 / 72, rev_byteorder=True).to_numpy() / 255
    else:
        pixels = imread(BytesIO(image))
    # The views are 194, 160 and 160 mm wide, fill 1,890 pixels from (10, 20), and begin at these mm.
    up, across = (
        (np.argwhere((pixels[::-1, :1900, 0] - pixels[::-1, :1900, 2]) > 0.4) - [20, 10]).T * 514 / 1890
    )
    for left, first, expected in (
        (0, (-114, -76), [20, 24]),
        (194, (-80, -76), [-36, 24]),
        (354, (-80, -114), [-36, 20]),
    ):
        own = (across > left) & (across < left + 160)
        assert np.add(first, [across[own].mean() - left, up[own].mean()]) == pytest.approx(
            expected, abs=0.5 + 4 * angle
        )


@pytest.mark.parametrize("axis", range(3))
def test_the_glass_brain_has_nilearns_strokes_at_nilearns_places(axis):
    from nilearn.plotting.displays import GlassBrainAxes

    GlassBrainAxes(ax := Figure().add_subplot(), "xyz"[axis], None)
    theirs = [
        (each.get_transform() - ax.transData).transform(each.get_path().vertices) for each in ax.patches
    ]
    np.testing.assert_allclose(
        np.vstack([path.vertices for path in _strokes(axis)["paths"]]), np.vstack(theirs)
    )


@pytest.mark.parametrize("kind", ["pdf", "svg"])
def test_figures_are_the_same_bytes_each_time_even_with_a_cut_beyond_the_image(tmp_path, kind):
    view = view_of(tmp_path, "T1w", format=kind, places=[([0, 0, 300], None)])
    assert list(draw_view(view)) == list(draw_view(view))


def test_only_the_clusters_of_surviving_peaks_are_outlined_and_regions_cut_them(tmp_path):
    z = np.zeros(GRID.shape)
    z[1:4, 1, 1], z[4, 1, 1], z[8, 5, 5], z[12, 2, 2] = 4, -4, 4, 2.5
    write_map(region := tmp_path / "region.nii.gz", np.indices(GRID.shape)[0] != 3, GRID)
    overlay, points = (
        Overlay(z, GRID, "z", 0.1, 3.0, {}),
        GRID.to_mm(np.array([[1, 1, 1], [12, 2, 2]])).tolist(),
    )
    assert np.nonzero(outlined(overlay, [(None, points[:1])]))[0].tolist() == [1, 2, 3]
    assert np.nonzero(outlined(overlay, [(region, points)]))[0].tolist() == [1, 2, 12]


def test_significant_tests_are_drawn_once_and_fdr_maps_equal_statsmodels(tmp_path, monkeypatch):
    monkeypatch.setattr("trialwise.report.write_report", lambda *_: None)
    monkeypatch.setattr("trialwise.report.brains.draw_view", lambda view: [("slices", b"", " Drawn.")])
    maps, rows = np.random.default_rng(0).normal(size=(3, 10, *GRID.shape)), []
    maps[1:, :, 4, 4, 4] += 8
    for contrast, own in zip(("noise", "first", "second"), maps, strict=True):
        for person, values in enumerate(own):
            write_map(tmp_path / f"{contrast}{person}.nii.gz", values, GRID)
            rows.append((f"sub-{person}", contrast, f"{contrast}{person}.nii.gz"))
    pd.DataFrame(rows, columns=["participant_id", "contrast", "map"]).to_csv(
        tmp_path / "maps.tsv", sep="\t", index=False
    )

    def run(settings):
        (tmp_path / "analysis.toml").write_text(f"group.permutations = 0\n[figures]\n{settings}")
        return commands.group(tmp_path / "maps.tsv", tmp_path / "out", None, SPACE, Workers())

    results = run("most = 1")
    assert results.table("figures/brain.tsv")["contrast"].tolist() == ["first"]
    assert "have no figure" in " ".join(results.table("notes.tsv")["message"])
    expected = fdrcorrection(stats.ttest_1samp(maps[1], 0).pvalue.ravel())[1]
    file = results.table("group/tests.tsv").set_index("contrast")["map_q_fdr"]["first"]
    assert "stat-qFdr" in file
    np.testing.assert_allclose(results.image(file)[0].ravel(), expected, rtol=1e-4)

    before = times(results.root / "figures/brain")
    assert len(run('maps = ["significant", "noise"]').table("figures/brain.tsv")) == 3
    assert len(rewritten(results.root / "figures/brain", before)) == 2
    before = times(results.root / "figures/brain")
    region = 'maps = ["significant", "noise"]\n[rois.spot]\nsphere = [28, 4, 4]\nradius_mm = 9'
    caption = run(region).table("figures/brain.tsv").set_index("contrast")["caption"]["first"]
    assert "spot and whole map" in caption and caption.endswith(" Drawn.")
    assert not any("first" in name for name in rewritten(results.root / "figures/brain", before))
    assert not (run('maps = "none"').root / "figures").exists()
    with pytest.raises(InputError, match=r"figures\.maps.*second"):
        run('maps = "secnd"')
