"""Methods: surfaces and parcels, people's own peak tables, anatomical labels and brain figures."""

from collections.abc import Iterator

from trialwise.outputs import Results
from trialwise.outputs.tables import matching
from trialwise.report.methods.group import TAILS
from trialwise.report.methods.prose import prose_of
from trialwise.report.peaks import BRAIN, read_peaks, read_tests
from trialwise.report.wording import LEVEL, listed, span
from trialwise.settings.rois import NEAR_MM


def positions(results: Results) -> Iterator[str]:
    """Say what was analysed, if that was not voxels."""
    data, layout = results.settings["data"], results.layout
    if layout.unit == "parcel":
        source = f"of {data['parcels']}, over their usable positions" if "parcels" in data else "as given"
        yield f"We analysed the means of the parcels {source}. They formed no clusters."
    elif layout.unit != "voxel":
        meshes = listed(data.get("surfaces", {}).values()) or f"of {layout.space}, at mid-thickness"
        yield (
            f"The cortex was analysed on the meshes {meshes}. Any smoothing followed the mesh. Clusters were "
            "measured by their area, and corrected over both hemispheres at once."
        )
    if layout.unit == "grayordinate":
        yield (
            "Subcortical voxels entered the same correction. They were smoothed and clustered within each "
            "structure, and a cluster's volume to the power 2/3 counted as its area."
        )


def sentences(results: Results) -> Iterator[str]:
    own = results.per_person("tests")
    if len(own) and len(fields := own[own["resels_3"].notna()]):
        whole, group = matching(fields, volume=BRAIN), results.settings["group"]
        widths = whole[["fwhm_x_mm", "fwhm_y_mm", "fwhm_z_mm"]].to_numpy().ravel()
        which = prose_of(results).designs(*fields["glm"])
        regions = " and, as a small-volume correction, within each region" * (len(fields) > len(whole))
        yield (
            f"Within a participant, the maps of {which} were corrected for family-wise error "
            f"by random-field theory (Worsley et al., 1996), over {span(whole['n_voxels'])} voxels "
            f"({span(whole['resels_3'])} resels){regions}. Smoothness was estimated from the residuals "
            f"({span(widths)} mm FWHM). Clusters were formed at an uncorrected p < "
            f"{group['cluster_forming_p']:g}, and t tests were {TAILS[group['tail']]}."
        )
    if read_tests(results)["map_q_fdr"].notna().any():
        yield (
            "Maps of the voxel-wise false discovery rate were computed from parametric p values over all "
            "tested voxels (Benjamini and Hochberg, 1995)."
        )
    if results.layout.unit == "voxel" and read_peaks(results)["label"].notna().any():
        yield (
            "Peaks were labelled from the CIT168 atlas of subcortical nuclei (Pauli et al., 2018), and "
            "elsewhere from CerebrA (Manera et al., 2020), which was drawn on the symmetric variant of the "
            f'template. "Near" marks a peak outside all structures, but within {NEAR_MM} mm of the one named.'
        )
    if results.has("figures/brain.tsv"):
        yield f"Brain figures outline what survives correction at p < {LEVEL}, and show all else faintly."
