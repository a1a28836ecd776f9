"""Our versions of the paper's tables and figures, made from the files that `trialwise run` wrote."""

import pandas as pd
from matplotlib.figure import Figure

from trialwise.outputs import Results
from trialwise.studies.adaptive_coding import figures, tables
from trialwise.studies.written import require_rows

# What the tables and figures read, by file and key columns. A lab may have edited any of it away.
_NEEDED = {
    ("behaviour/parameters.tsv", "model"): """bayesian_mean rescorla_wagner two_rates pearce_hall
        adaptive_pearce_hall bayes_by_sd rw_by_sd by_sd by_context""",
    ("group/roi_values.tsv", "roi"): "sn_vta ventral_striatum a_priori",
    ("group/roi_values.tsv", "glm contrast"): """adaptive.adaptation adaptive.rpe adaptive.sign
        adaptive.sign_by_sd adaptive.sd5 adaptive.sd10 adaptive.sd15 context.context normalized.rpe
        normalized.scaled_rpe learning_rate.rate time_scale.early time_scale.middle time_scale.late""",
    ("group/statistics.tsv", "name"): """behaviour_and_performance inverse_against_linear brain_and_behaviour
        sign_effects""",
    ("group/statistics.tsv", "value"): """behavioural_adaptation.r2 working_memory sn_vta_adaptation.r2
        striatal_adaptation.r2""",
    ("group/time_courses.tsv", "name"): "matched_errors",
}


def results(written: Results) -> dict[str, pd.DataFrame | Figure]:
    """Return the tables and figures by file name. Each figure bears the name of the data set."""
    require_rows(written, _NEEDED)
    return {
        "table_1_models": tables.model_differences(written),
        "table_2_whole_brain": tables.whole_brain(written),
        "small_volume": tables.small_volume(written),
        "signal_change": tables.signal_change(written),
        "sphere_at_own_peak": tables.sphere_at_own_peak(written),
        "figure_1_behaviour": figures.behaviour(written),
        "figure_2_adaptive_coding": figures.adaptive_coding(written),
        "figure_3_normalized_errors": figures.normalized_errors(written),
        "figure_4_time_scale": figures.time_scale(written),
        "figure_5_brain_and_behaviour": figures.brain_and_behaviour(written),
        "figure_6_error_sign": figures.error_sign(written),
    }
