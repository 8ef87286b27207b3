"""Plug-and-play density ratios (Drake & Richards 2017)."""

from ..base import Method
from ..settings import Setting
from .fitting import fit_ratio

ESTIMATORS = ("kde", "gaussian", "robust", "regularized")

PLUG_AND_PLAY = Method(
    id="plugandplay",
    label="Plug-and-play density ratio",
    help="Estimates how common each set of conditions is among the records and in the landscape, and divides the "
    "first by the second. The ratio can grow without limit in conditions that the background does not cover, so keep "
    "clamping on and look at the novelty map when you predict to other places or times. Kernel densities are flexible "
    "enough to cancel a prior that is itself a function of the predictors; expert maps and dispersal do act.",
    citation="Drake & Richards (2017), Estimating environmental suitability",
    transform="rank",
    fit=fit_ratio,
    settings=(
        Setting(
            "NUMERATOR",
            "Density of the records",
            "kde (kernel density) takes any shape, and is the only one that uses categorical predictors. The others "
            "are bell-shaped: gaussian is the plain one, robust ignores outlying records, and regularized copes with "
            "few records and correlated predictors.",
            str,
            "kde",
            choices=ESTIMATORS,
            advanced=False,
        ),
        Setting(
            "DENOMINATOR",
            "Density of the landscape",
            "The same choices, for the background. With none, the map shows the density of the records alone, which "
            "favours conditions that are merely common, and takes no bias raster or prior.",
            str,
            "kde",
            choices=(*ESTIMATORS, "none"),
            advanced=False,
        ),
        Setting(
            "BAGGING",
            "Bagging",
            "Averages kernel densities over bootstrap samples: of the records (numerator, known as NumBag), or of "
            "the records and the background (both, known as DoubleBag).",
            str,
            "none",
            choices=("none", "numerator", "both"),
            advanced=False,
        ),
        Setting("BAGS", "Bootstrap samples", "How many densities bagging averages.", int, 100, minimum=1, maximum=1000),
        Setting(
            "BANDWIDTH",
            "Bandwidth multiplier",
            "Widens or narrows every kernel, from the width that the normal-reference rule gives. Larger values give "
            "smoother maps.",
            float,
            1.0,
            minimum=0.01,
            maximum=100,
            grid=(0.5, 0.75, 1.0, 1.5, 2.0, 3.0),
        ),
        Setting(
            "KERNELS",
            "Kernel widths",
            "Where both densities are kde. With shared they have the same widths. With separate each has its own, as "
            "in the paper; with many predictors, a few cells can then take most of the rate. With shared, "
            "thousands of kernels are replaced by 1,500 where that changes the density by 2% at most on average.",
            str,
            "shared",
            choices=("shared", "separate"),
        ),
        Setting(
            "CLASS_SMOOTHING",
            "Class smoothing",
            "The records that a kernel density adds to every class of a categorical predictor. With 0, a class "
            "without records is wholly unsuitable.",
            float,
            1.0,
            minimum=0,
            maximum=1e6,
        ),
    ),
    tags=("kernel density", "kde", "gaussian", "numbag", "doublebag", "density ratio"),
)
