"""The options of tuning and selection. Dialogs read them, so this module imports nothing."""

METRIC_LABELS = {
    "auc": "AUC",
    "tss": "maximum TSS",
    "boyce": "Boyce index",
    "aicc": "AICc",
    "likelihood": "log likelihood",
    "omission": "omission",
}
TUNING_METRIC = "likelihood"  # The AUC sees only ranks, so it can favour settings that distort a map's values.
SEARCHES = ("grid", "random", "genetic")
MOST_CANDIDATES = 10_000  # that one search may try; also the most values of one setting
