"""Our versions of the paper's tables and figures, made from the files that `trialwise run` wrote."""

import pandas as pd
from matplotlib.figure import Figure

from trialwise.outputs import Results
from trialwise.studies.counterfactual import figures, tables
from trialwise.studies.written import require_rows

# What the tables and figures read, by file and key columns. A lab may have edited any of it away.
_NEEDED = {
    ("behaviour/parameters.tsv", "model"): "q_learning counterfactual_q",
    ("group/roi_values.tsv", "roi"): """vmpfc caudate midbrain bet_striatum left_bet_striatum td_striatum
        amygdala regret_striatum learner_striatum""",
    ("group/roi_values.tsv", "glm contrast"): """counterfactual.q counterfactual.bet counterfactual.td
        counterfactual.f_plus counterfactual.f_minus standard.q""",
}


def results(written: Results) -> dict[str, pd.DataFrame | Figure]:
    """Return the tables and figures by file name. Each figure bears the name of the data set."""
    require_rows(written, _NEEDED)
    ratings = tables.ratings(written)
    return {
        "table_1_parameters": tables.parameters(written),
        "learners": tables.learners(written),
        "ratings_over_runs": tables.ratings_over_runs(ratings),
        "findings": tables.findings(written),
        "clusters": tables.clusters(written),
        "behaviour": figures.behaviour(written, ratings),
        "figure_2_models": figures.model_comparison(written),
        "figure_3_expected_value": figures.expected_value(written),
        "figure_4_other_signals": figures.other_signals(written),
        "figure_5_learners": figures.learners(written),
    }
