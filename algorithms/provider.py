"""The `sdm` provider: the list of algorithms."""

from __future__ import annotations

from qgis.core import QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..qgis_sdm.core.version import VERSION
from ..qgis_sdm.geo.borders import set_qgis_folder
from ..qgis_sdm.methods import METHODS
from ..qgis_sdm.rasters.formats import FORMATS
from .chains.chains import bundled_chains
from .evaluate.compare import Compare
from .evaluate.evaluate import Evaluate
from .evaluate.importance import VariableImportance
from .evaluate.report import Report
from .evaluate.responsecurves import ResponseCurves
from .exchange.exportmodel import ExportModel
from .exchange.importlambdas import ImportLambdas
from .fit.addsurveys import AddSurveys
from .fit.fit import FitAlgorithm
from .framework.base import icon
from .layers.vectorfiles import vector_formats
from .manyspecies.manyspecies import ManySpecies
from .map.assess import Assess
from .map.novelty import Novelty
from .map.overlap import Overlap
from .map.predict import Predict
from .map.predictpoints import PredictPoints
from .map.rangechange import RangeChange
from .map.scenarios import Scenarios
from .map.surveysites import SurveySites
from .map.threshold import Threshold
from .prepare.background import Background
from .prepare.correlation import Correlation
from .prepare.exampledata import ExampleData
from .prepare.getclimate import GetClimate
from .prepare.getoccurrences import GetOccurrences
from .prepare.importoccurrences import ImportOccurrences
from .prepare.outliers import Outliers
from .prepare.samples import Samples
from .prepare.studyarea import StudyArea
from .prepare.thin import Thin
from .prepare.virtualspecies import VirtualSpecies
from .priors.dispersal import Dispersal
from .priors.expertmap import ExpertMap
from .priors.samplingbias import SamplingBias
from .start.study import WholeStudy
from .tune.ensemble import Ensemble
from .tune.reducevariables import ReduceVariables
from .tune.selectvariables import SelectVariables
from .tune.tune import Tune

ALGORITHMS = (
    WholeStudy,
    ExampleData,
    GetOccurrences,
    GetClimate,
    ImportOccurrences,
    Thin,
    StudyArea,
    Background,
    Samples,
    Correlation,
    Outliers,
    VirtualSpecies,
    SamplingBias,
    ExpertMap,
    Dispersal,
    AddSurveys,
    Evaluate,
    VariableImportance,
    ResponseCurves,
    Compare,
    Report,
    Predict,
    PredictPoints,
    Threshold,
    Novelty,
    RangeChange,
    Scenarios,
    Overlap,
    Assess,
    SurveySites,
    ImportLambdas,
    ExportModel,
    SelectVariables,
    Tune,
    ReduceVariables,
    Ensemble,
    ManySpecies,
)


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "sdm"

    def name(self) -> str:
        return "SDM for QGIS"

    def versionInfo(self) -> str:
        return VERSION

    def icon(self) -> QIcon:
        return icon("sdm")

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return [suffix[1:] for suffix in FORMATS]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """QGIS 4 asks this instead."""
        return [(driver, suffix[1:]) for suffix, driver in FORMATS.items()]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return vector_formats()

    def loadAlgorithms(self) -> None:
        set_qgis_folder(QgsApplication.pkgDataPath())
        for method in METHODS.values():
            self.addAlgorithm(FitAlgorithm(method))
        for algorithm in ALGORITHMS:
            self.addAlgorithm(algorithm())
        for chain in bundled_chains():
            self.addAlgorithm(chain)
