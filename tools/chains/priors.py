"""The six applications of Merow et al. (2016)."""

from .builder import ASK, Ask, Chain, Step

_COLUMN = Ask(help="For tables: its name in all of them. Leave it empty unless that is unusual.", of="OCCURRENCES")
_POINTS = {"X_FIELD": _COLUMN, "Y_FIELD": _COLUMN, "POINTS_CRS": ASK, "KEEP_DOUBTFUL": ASK}
_RASTERS = {"PREDICTORS": ASK, "CATEGORICAL": ASK, "NAMES": ASK, "STUDY_AREA": ASK}
_TEMPLATE = {"TEMPLATE": Ask("PREDICTORS"), "STUDY_AREA": ASK}
_FIT = {
    "OCCURRENCES": ASK,
    **_POINTS,
    "PRESENCE_FIELD": ASK,
    **_RASTERS,
    "BIAS": ASK,
    "KEEP_DUPLICATES": ASK,
    "BACKGROUND_SIZE": ASK,
    "SEED": ASK,
}
_ACCESS = (
    "Rasters that explain where people look, such as distance to roads, and not where the species lives. If empty, the "
    "effort is a kernel density of the target group."
)


def _chain(key: str, title: str, about: str, of: str = "") -> Chain:
    chain = Chain(key, title, about)
    chain.ask(
        "maxent", OCCURRENCES=Ask(label=f"Occurrences{of}"), PREDICTORS=Ask(label=f"Predictors{of}", optional=False)
    )
    return chain


def _effort(chain: Chain, title: str, prefix: str = "", of: str = "") -> Step:
    return chain.step(
        "samplingbias",
        title,
        TARGET_GROUP=Ask(f"{prefix}TARGET_GROUP", f"Target group records{of}"),
        PREDICTORS=Ask(f"{prefix}ACCESS", f"Access predictors{of}", _ACCESS, advanced=bool(of)),
        TEMPLATE=Ask(f"{prefix}PREDICTORS"),
        STUDY_AREA=Ask(
            f"{prefix}STUDY_AREA", f"Study area{of}", "Only records and cells inside these polygons are used."
        ),
        **_POINTS,
        SEED=ASK,
    )


def _earlier_fit(chain: Chain, title: str, **own: object) -> Step:
    """Its map is the next fit's prior, so it is a rate."""
    fit = chain.step("maxent", title, **_FIT | own, SCALE="raw", VALIDATION="none")
    help = "For another place or time, predict with this first, and give its map as the prior of the final model."
    return fit.output("OUTPUT_PRIOR_MODEL", "Model of the prior", help, "OUTPUT_MODEL")


def _final_fit(chain: Chain, title: str, label: str, help: str, **own: object) -> Step:
    settings = {"FEATURES": Ask(advanced=True), "REGULARIZATION": Ask(advanced=True), "SCALE": ASK}
    fit = chain.step("maxent", title, **_FIT | settings | own, FIGURE_FORMAT=ASK)
    fit.output("OUTPUT", label, help).output("OUTPUT_MODEL", "Model file")
    return fit.output("OUTPUT_REPORT", "Report").output("OUTPUT_FIGURES", "Figures")


def _predict(chain: Chain, title: str, fit: Step, **own: object) -> Step:
    return chain.step("predict", title, **{"MODEL": fit["OUTPUT_MODEL"], **_RASTERS, "SCALE": ASK} | own)


def bias() -> Chain:
    chain = _chain(
        "biaschain",
        "Correct for sampling bias",
        "Fits Maxent with the collectors' uneven effort taken out.\n\n"
        "The effort is estimated from a target group: all records of species that were collected in the same way. The "
        "map shows where the species lives, not where people looked.",
    )
    effort = _effort(chain, "Estimate the effort").output("OUTPUT_BIAS", "Sampling effort", of="OUTPUT")
    _final_fit(
        chain,
        "Fit, allowing for the effort",
        "Bias-corrected map",
        "The map, without the effort.",
        BIAS=effort["OUTPUT"],
    )
    return chain


def dispersal() -> Chain:
    chain = _chain(
        "dispersalchain",
        "Model a spreading species",
        "Maps where a spreading species is, and where it could live.\n\n"
        "Its spread is simulated from dated introductions, so that Maxent does not take places that it has not reached "
        "for places that do not suit it. One fit gives the realised distribution in the year of the records, the "
        "potential distribution, and a forecast for a later year.",
    )
    chain.keywords = ("invasive", "alien", "dispersal")
    years = "The year by which the records were made. For a forecast, add a later one: '2020, 2050'."
    asked = dict.fromkeys(
        ["SPREAD_KM", "HABITAT", "KERNEL", "SPREAD_UNCERTAINTY", "JUMPS", "JUMP_KM", "RUNS", "SEED"], ASK
    )
    reached = chain.step(
        "dispersal",
        "Simulate the spread",
        SOURCES=ASK,
        YEAR_FIELD=Ask(advanced=True),
        YEARS=Ask(label="Year of the records, and of a forecast", help=years),
        **asked,
        **_POINTS,
        TEMPLATE=Ask("PREDICTORS"),  # and no study area, as fronts may pass outside it
    ).output("OUTPUT_REACHED", "Chance of having been reached", of="OUTPUT")
    fitted = (
        "The chance of having been reached in the year of the records. To predict with the model, give it as the prior."
    )
    reached.output("OUTPUT_PRIOR", "Dispersal prior", fitted, "OUTPUT_EARLIEST")
    realised = "Where the species is in the year of the records: suitable, and reached."
    fit = _final_fit(
        chain, "Fit where it has arrived", "Realised distribution", realised, PRIOR=reached["OUTPUT_EARLIEST"]
    )
    _predict(chain, "Map without dispersal", fit, WITHOUT_PRIOR=True).output(
        "OUTPUT_POTENTIAL", "Potential distribution", "Where it could live, if it reached every cell.", "OUTPUT"
    )
    _predict(chain, "Map the latest year", fit, PRIOR=reached["OUTPUT_LATEST"]).output(
        "OUTPUT_FORECAST", "Forecast distribution", "The realised distribution in the latest of the years.", "OUTPUT"
    )
    return chain


def native_range() -> Chain:
    chain = _chain(
        "nativerangechain",
        "Start from the native range",
        "Maps an invader, starting from its niche in the native range.\n\n"
        "Maxent is fitted in the native range and projected to the invaded one, where the local records then update "
        "it. Each range has its own sampling bias, estimated from its own target group, if you have one. "
        "The predictors must have the same names and units in both.",
        " (invaded range)",
    )
    chain.keywords = ("invasive", "alien", "introduced")
    native = " (native range)"
    effort = _effort(chain, "Effort in the invaded range", of=" (invaded range)")
    chain.ask(
        "maxent",
        OCCURRENCES=Ask("NATIVE_OCCURRENCES", f"Occurrences{native}"),
        PREDICTORS=Ask("NATIVE_PREDICTORS", f"Predictors{native}", optional=False),
    )
    native_effort = _effort(chain, "Effort in the native range", "NATIVE_", native)
    for name, step, where in (("TARGET_GROUP", effort, "invaded"), ("NATIVE_TARGET_GROUP", native_effort, "native")):
        chain.skip_without(name, step, f"Effort was not corrected in the {where} range, which has no target group.")
    at_home = {name: Ask(f"NATIVE_{name}") for name in ("OCCURRENCES", "PREDICTORS", "STUDY_AREA")}
    niche = _earlier_fit(chain, "Fit the native range", **at_home, BIAS=native_effort["OUTPUT"])
    prior = _predict(chain, "Project it as a rate", niche, SCALE="raw", TRUST_UNITS=ASK)
    prior.output("OUTPUT_PRIOR", "Native niche", "The native range's model in the invaded range, as a rate.", "OUTPUT")
    both = "From the records of both ranges."
    fit = _final_fit(
        chain,
        "Update it with local records",
        "Map of the invaded range",
        both,
        BIAS=effort["OUTPUT"],
        PRIOR=prior["OUTPUT"],
    )
    _predict(chain, "Map the departure", fit, WITHOUT_PRIOR=True).output(
        "OUTPUT_SHIFT",
        "Apparent niche shift",
        "High where the species is commoner than its native niche predicts, and flat if it has not shifted.",
        "OUTPUT",
    )
    return chain


def expert_map() -> Chain:
    chain = _chain(
        "expertchain",
        "Start from an expert map",
        "Fits Maxent, starting from an expert's range map.\n\n"
        "The range supplies limits that the predictors cannot explain, such as barriers and competitors, and the "
        "records supply the detail. The result is a realised distribution, so do not project it to another place or "
        "time.",
    )
    asked = dict.fromkeys(["EXPERT_MAP", "EXPERT_SHARE", "EDGE", "RATE", "SKEW", "SHIFT", "SPECIES_NAME"], ASK)
    prior = chain.step("expertmap", "Make the range a prior", **asked, **_TEMPLATE)
    prior.output("OUTPUT_PRIOR", "Expert map prior", "The expert map as a rate.", "OUTPUT")
    _final_fit(
        chain,
        "Update it with the records",
        "Map with the expert's range",
        "From the range and the records.",
        PRIOR=prior["OUTPUT"],
    )
    return chain


def related_taxa() -> Chain:
    chain = _chain(
        "relativeschain",
        "Borrow from related taxa",
        "Maps a species with few records, starting from the niche of its relatives.\n\n"
        "Maxent is fitted to the relatives' pooled records, and the species' own then update it. This helps only if "
        "the relatives do have similar needs.",
    )
    pooled = "The pooled records of related species. Leave out those of the species itself, or they count twice."
    relatives = _earlier_fit(
        chain,
        "Fit the relatives",
        OCCURRENCES=Ask("RELATIVES", "Records of relatives", pooled),
        BIAS=Ask("RELATIVES_BIAS", "Sampling bias of the relatives"),
        FEATURES=Ask("RELATIVES_FEATURES", "Feature classes for the relatives", default="lq", advanced=True),
    ).output("OUTPUT_PRIOR", "Niche of the relatives", "Their pooled model, as a rate.", "OUTPUT")
    _final_fit(
        chain,
        "Update it with the species",
        "Map with the relatives' niche",
        "From both sets of records.",
        PRIOR=relatives["OUTPUT"],
    )
    return chain


def sequential_update() -> Chain:
    chain = _chain(
        "updatechain",
        "Update one data set with another",
        "Combines two data sets of one species that were collected in different ways.\n\n"
        "The map from the first is the prior for the second, and each has its own sampling bias. The first may be a "
        "survey with absences. No record may be in both. For a third data set, fit it with this map as its prior.",
        " (second data set)",
    )
    first = _earlier_fit(
        chain,
        "Fit the first data set",
        OCCURRENCES=Ask("FIRST_OCCURRENCES", "Occurrences (first data set)"),
        ABSENCES=Ask("FIRST_ABSENCES", "Absences (first data set)", advanced=False),
        BIAS=Ask("FIRST_BIAS", "Sampling bias (first data set)"),
    ).output("OUTPUT_PRIOR", "Map from the first data set", "As a rate, without its sampling bias.", "OUTPUT")
    second = Ask(label="Sampling bias (second data set)")
    _final_fit(
        chain,
        "Update it with the second",
        "Map from both data sets",
        "The updated map.",
        BIAS=second,
        PRIOR=first["OUTPUT"],
    )
    return chain


CHAINS = (bias, dispersal, native_range, expert_map, related_taxa, sequential_update)
