"""From a model and future layers to a change map and a novelty map."""

from .builder import ASK, Ask, Chain


def future() -> Chain:
    chain = Chain(
        "futurechain",
        "Range change and novelty under future conditions",
        "Takes a model from today's layers to future ones: what its range loses, keeps and gains, and where that rests "
        "on extrapolation.\n\nBoth dates are cut by the same training threshold, and the areas are in km². "
        "Distrust the change wherever the novelty map is negative, or that of new combinations is above 1.",
    )
    chain.keywords = ("climate change",)
    now = {
        "PREDICTORS": Ask("PREDICTORS", "Present predictors", "Today's rasters for each of the model's predictors."),
        "NAMES": Ask("NAMES", "Rename present predictors"),
    }
    later = {
        "PREDICTORS": Ask(
            "FUTURE_PREDICTORS",
            "Future predictors",
            "The predictors at the later date. Those that do not change, such as soil, are taken from the present.",
        ),
        "NAMES": Ask("FUTURE_NAMES", "Rename future predictors"),
        "PRESENT_PREDICTORS": now["PREDICTORS"],
        "PRESENT_NAMES": now["NAMES"],
        "UNCHANGING": ASK,
    }
    future_prior = Ask(
        "FUTURE_PRIOR",
        "Future priors",
        "If the model was fitted with priors: those of the later date. Give those that do not change here too.",
    )
    shared = dict.fromkeys(["STUDY_AREA", "EXPERT_MAP", "WITHOUT_PRIOR", "TRUST_UNITS", "CLAMP"], ASK)
    before = chain.step("predict", "Map the present", MODEL=ASK, **now, PRIOR=ASK, **shared)
    after = chain.step("predict", "Map the future", MODEL=ASK, **later, PRIOR=future_prior, **shared)
    ranges = [
        chain.step("threshold", title, MODEL=ASK, INPUT=step["OUTPUT"], RULE=ASK, VALUE=ASK)["OUTPUT"]
        for title, step in (("Cut the present range", before), ("Cut the future range", after))
    ]
    change = chain.step("rangechange", "Compare the ranges", BEFORE=ranges[0], AFTER=ranges[1], TRUST_ORDER=ASK)
    change.output("OUTPUT", "Range change")
    chain.results(change, "LOST_KM2", "KEPT_KM2", "GAINED_KM2", "CHANGE_PERCENT", "CHANGE_PERCENT_NO_DISPERSAL")
    novelty = chain.step("novelty", "Find novel conditions", MODEL=ASK, **later, STUDY_AREA=ASK)
    novelty.output("OUTPUT_NOVELTY", "Novelty (MESS)", of="OUTPUT")
    novelty.output("OUTPUT_COMBINATIONS", "New combinations")
    chain.results(novelty, "NOVEL_KM2", "NOVEL_SHARE", "COMBINATIONS_KM2")
    after.output("OUTPUT_FUTURE", "Future suitability", of="OUTPUT")
    return chain


CHAINS = (future,)
