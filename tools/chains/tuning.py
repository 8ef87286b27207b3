"""The workflow of Vignali et al. (2020)."""

from .builder import ASK, Ask, Chain, Expression

_RASTERS = {"PREDICTORS": ASK, "CATEGORICAL": ASK, "NAMES": ASK, "STUDY_AREA": ASK}
_HELD_APART = 0.2
_ADVANCED = Ask(advanced=True)
_CHOICE = {"METRIC": ASK, "SEED": ASK}


def tuning() -> Chain:
    chain = Chain(
        "tuningchain",
        "Select, tune and test a Maxent model",
        "Goes from records and predictors to a tuned, tested model, its map and its report.\n\n"
        "It reads the predictors at the records; fits Maxent but keeps some records for a test; removes correlated "
        "predictors; tunes the feature classes and regularisation; removes unimportant predictors; tests the result on "
        "the held-apart records, which played no part in any choice; and reports.\n\n"
        "For another method, open the chain in the Model Designer and replace the fit.",
    )
    chain.ask("maxent", OCCURRENCES=ASK, PREDICTORS=Ask(optional=False), CATEGORICAL=ASK, STUDY_AREA=ASK)
    chain.ask(
        "maxent", TEST_FRACTION=Ask(default=_HELD_APART, advanced=False), X_FIELD=ASK, Y_FIELD=ASK, POINTS_CRS=ASK
    )
    records = chain.step(  # not thinned: the fit does that, and needs the duplicates' count to allow for a bias
        "samples",
        "1 Prepare the records",
        INPUT=Ask("OCCURRENCES"),
        X_FIELD=ASK,
        Y_FIELD=ASK,
        POINTS_CRS=ASK,
        PRESENCE_FIELD=ASK,
        KEEP_DOUBTFUL=ASK,
        **_RASTERS,
    )
    fit = chain.step(
        "maxent",
        "2 Fit",
        OCCURRENCES=records["OUTPUT"],
        PRESENCE_FIELD=ASK,
        KEEP_DOUBTFUL=ASK,
        **_RASTERS,
        BIAS=ASK,
        BACKGROUND_SIZE=ASK,
        VALIDATION=ASK,
        FOLDS=ASK,
        TEST_FRACTION=Expression(f"coalesce(@TEST_FRACTION, {_HELD_APART})"),  # run as a file, it gets no default
        SEED=ASK,
    )
    select = chain.step(
        "selectvariables",
        "3 Remove correlated predictors",
        MODEL=fit["OUTPUT_MODEL"],
        CORRELATION=_ADVANCED,
        KEEP=ASK,
        METRIC=Ask(default="likelihood", help="What predictors and settings are chosen by, as in the Tune tool."),
        SEED=ASK,
    )
    tune = chain.step("tune", "4 Tune", MODEL=select["OUTPUT_MODEL"], SEARCH=_ADVANCED, GRID=_ADVANCED, **_CHOICE)
    reduce = chain.step(
        "reducevariables",
        "5 Remove unimportant predictors",
        MODEL=tune["OUTPUT_MODEL"],
        IMPORTANCE_BELOW=_ADVANCED,
        KEEP=ASK,
        **_CHOICE,
    )
    model = reduce.output("OUTPUT_MODEL", "Tuned model")["OUTPUT_MODEL"]
    chain.step("evaluate", "6 Test on the held-apart records", MODEL=model).output("OUTPUT_TABLE", "Scores")
    report = chain.step("report", "7 Report", MODEL=model, **_RASTERS, BIAS=ASK, FIGURE_FORMAT=ASK)
    report.output("OUTPUT_REPORT", "Report").output("OUTPUT_FIGURES", "Figures")
    chain.step("predict", "Map", MODEL=model, **_RASTERS, SCALE=ASK).output("OUTPUT", "Tuned map")
    return chain


CHAINS = (tuning,)
