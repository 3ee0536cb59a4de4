"""The golden models that each format must have."""

_FIRST = {
    *("imputer", "bayesian", "selector", "stacked", "look_ahead", "paper"),
    *("seq_cosine", "seq_vector", "nonseq"),
}
_SECOND = _FIRST | {
    *("bounded", "frontier", "gaussian_exit", "jump", "mixtures", "relations", "rules"),
    *("bayesian_selector", "decisions", "logistic", "regression", "flowchart", "longitudinal"),
}
_THIRD = _SECOND | {
    *("reviewed", "readings", "loose_relations", "settings", "pn", "zi", "zi_mask", "seq_filled"),
    *("new_site", "panels", "quotas", "wrapped", "rule_out", "rule_out_chart"),
    *("actions_chart", "horizon_chart", "flowchart_number"),
    *("questionnaire", "questionnaire_actions", "questionnaire_rules"),
    *("clusters", "past_visits", "tied_visits"),
}
NAMES = {
    1: _FIRST | {"markers"},
    2: _SECOND | {"partly_priced", "spellings", "flowchart_frozen"},
    3: _THIRD,
}
