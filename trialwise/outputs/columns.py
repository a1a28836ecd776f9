"""The columns of the written tables, in order, by path in the output folder."""

from collections.abc import Iterable

import pandas as pd

from trialwise.outputs.tables import Row

_HEADERS = {
    "group/peaks.tsv": """glm contrast test volume x_mm y_mm z_mm stat z cluster_size p_peak_rft
        p_peak_perm p_cluster_rft p_cluster_perm cluster cluster_mass p_mass_perm p_tfce_perm
        p_cluster_monte_carlo q_peak_fdr q_cluster_fdr p_peak_uncorrected p_cluster_uncorrected n df label
        p_family p_cluster_family z_guarded cluster_size_guarded p_peak_perm_unguarded structure vertex
        cluster_area_mm2""",
    "group/roi_values.tsv": "glm contrast roi participant_id value n_voxels voxel_variance",
    "group/weights.tsv": "glm contrast test volume participant_id weight",
    "group/roi_tests.tsv": """glm contrast test roi n estimate ci_low ci_high t p df F df_numerator tail
        p_wilcoxon p_family p_perm estimate_unweighted p_unweighted""",
    "group/tests.tsv": """glm contrast test volume meaning model coding variance where n left_out
        statistic df_numerator df tail n_voxels fwhm_x_mm fwhm_y_mm fwhm_z_mm resels_0 resels_1 resels_2
        resels_3 cluster_forming_p height peak_threshold_perm peak_threshold_rft extent_threshold_perm
        extent_threshold_monte_carlo expected_cluster_size p_set_rft permutations exact scheme why_not_tested
        why_no_perm why_no_rft why_no_monte_carlo cautions map_stat map_z map_effect map_n map_p_peak
        map_p_cluster map_p_mass map_tfce map_p_tfce term_kind n_factors weighting incomplete
        map_effect_unweighted map_q_fdr defined_by is_conjunction""",
    "group/statistics.tsv": """name test subset value against method n term estimate ci_low ci_high
        statistic_name statistic df df_error p p_holm effect_name effect sd sem median caveat tail n_missing
        label unshrunk p_family""",
    "group/statistic_values.tsv": "name test subset value against participant_id group condition x y",
    "group/rois.tsv": "roi kind n_voxels n_voxels_in_brain volume_mm3 x_mm y_mm z_mm file area_mm2",
    "group/roi_peaks.tsv": "glm contrast roi peak_of selection circular participant_id x_mm y_mm z_mm value",
    "group/roi_signal_change.tsv": """glm contrast roi participant_id percent per scale_factor duration_s
        baseline""",
    "group/time_course_values.tsv": """name roi bin time_s participant_id value unit n_trials
        variance_inflation modulator""",
    "group/time_courses.tsv": "name roi bin time_s unit mean sem n modulator t p p_corrected",
    "group/single_trials.tsv": "glm event participant_id n_trials n_left_out variance_inflation image table",
    "group/comparison_values.tsv": "compare roi participant_id design log_evidence n_voxels",
    "group/comparisons.tsv": """compare roi design n mean_log_evidence frequency exceedance
        protected_exceedance over_baseline chosen""",
    "group/sweeps.tsv": """sweep glm contrast fit parameter roi parameters value n estimate ci_low ci_high t p
        correlation correlation_min""",
    # A person's own, for each design.
    "peaks.tsv": """participant_id glm contrast volume x_mm y_mm z_mm label stat z df p_peak_rft q_peak_fdr
        p_peak_uncorrected cluster cluster_size p_cluster_rft q_cluster_fdr p_cluster_uncorrected structure
        vertex cluster_area_mm2""",
    "tests.tsv": """participant_id glm contrast volume statistic df_numerator df tail n_voxels fwhm_x_mm
        fwhm_y_mm fwhm_z_mm resels_0 resels_1 resels_2 resels_3 cluster_forming_p height peak_threshold_rft
        expected_cluster_size p_set_rft why_not_tested why_no_rft cautions map_z""",
    "figures/brain.tsv": "glm contrast test kind file caption",
    "notes.tsv": "place message attention topic",
}
COLUMNS: dict[str, list[str]] = {path: header.split() for path, header in _HEADERS.items()}
# These stay whole numbers where some are missing.
_COUNTS = {
    "group/peaks.tsv": "vertex",
    "peaks.tsv": "vertex",
    "group/tests.tsv": """n n_voxels df_numerator permutations extent_threshold_perm
        extent_threshold_monte_carlo n_factors""",
}
TYPES = {"notes.tsv": {"attention": "boolean"}}
"""The types of columns whose tables may have no row to show them."""


def lay_out(path: str, rows: pd.DataFrame | Iterable[Row]) -> pd.DataFrame:
    """Give rows all the columns of the table at `path`, and no others."""
    table = pd.DataFrame(rows, columns=COLUMNS[path])
    return table.astype(dict.fromkeys(_COUNTS.get(path, "").split(), "Int64"))
