"""Rules that hold across the code: who may import what, and what every algorithm owes its users."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import pytest
from qgis.core import Qgis

from qgis_sdm.core.version import VERSION
from support import ROOT
from tools.package import metadata
from tools.reference import pages, written


def imports(folder):
    """Each file, with the absolute name of each module that it imports, and whether that import was relative."""
    for path in (ROOT / folder).rglob("*.py"):
        package = path.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name, False) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else ()
                yield path, ".".join([*base, *filter(None, [node.module])]), bool(node.level)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("qgis_sdm", r"qgis|PyQt\d|algorithms|sdm_toolbox"),
        ("qgis_sdm", r"pickle|joblib|multiprocessing|subprocess"),
        ("qgis_sdm/methods", r"osgeo|pandas|pathlib|qgis_sdm\.(geo|tables|rasters)"),
        ("algorithms", r"PyQt\d|pickle|multiprocessing|subprocess|scipy|sklearn"),
    ],
)
def test_import_rules(folder, forbidden):
    assert not [(path.name, name) for path, name, _ in imports(folder) if re.match(rf"({forbidden})(\.|$)", name)]


def layers():
    """The engine's packages from the bottom up, as docs/maintainers/architecture.md lists them."""
    text = (ROOT / "docs/maintainers/architecture.md").read_text(encoding="utf-8")
    return re.findall(r"^\| `(\w+)/` \|", text.split("## The engine")[1].split("\n## ")[0], re.MULTILINE)


def test_a_package_imports_only_from_those_below_it():
    order = layers()
    upward = [
        (path.relative_to(ROOT).as_posix(), name)
        for path, name, _ in imports("qgis_sdm")
        if name.startswith("qgis_sdm.") and path.parent.name != "qgis_sdm"
        if order.index(name.split(".")[1]) > order.index(path.relative_to(ROOT).parts[1])
    ]
    assert not upward


@pytest.mark.parametrize("folder", ["qgis_sdm", "algorithms"])
def test_no_modules_import_each_other_even_for_types(folder):
    order = graphlib.TopologicalSorter()
    for path, name, _ in imports(folder):
        order.add(".".join(path.relative_to(ROOT).with_suffix("").parts), name)
    order.prepare()  # raises CycleError, which names the modules
    assert order.get_ready()


def test_every_module_is_in_a_package():
    engine = ROOT / "qgis_sdm"
    assert {path.name for path in engine.glob("*.py")} == {"__init__.py"}
    assert {path.parent.name for path in engine.glob("*/__init__.py")} == set(layers())
    assert {path.name for path in (ROOT / "algorithms").glob("*.py")} == {"__init__.py", "plugin.py", "provider.py"}


def test_the_framework_and_layers_import_no_algorithm():
    shared = ("algorithms.framework", "algorithms.layers")
    found = [(path.name, name) for folder in shared for path, name, _ in imports(folder.replace(".", "/"))]
    assert not [each for each in found if each[1].startswith("algorithms") and not each[1].startswith(shared)]


@pytest.mark.parametrize("folder", ["qgis_sdm", "algorithms"])
def test_the_engine_is_imported_relatively_so_that_it_works_under_any_name(folder):
    assert not [path.name for path, name, relative in imports(folder) if name.startswith("qgis_sdm") and not relative]


def test_loading_the_plugin_imports_no_heavy_library(profile):
    script = """
import sys
from qgis.core import QgsApplication
app = QgsApplication([], False)
app.initQgis()
before = set(sys.modules)
import sdm_toolbox
plugin = sdm_toolbox.classFactory(None)
plugin.initProcessing()
print(len(app.processingRegistry().providerById("sdm").algorithms()), *(set(sys.modules) - before), flush=True)
plugin.unload()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=profile, cwd=profile["QGIS_PLUGINPATH"], capture_output=True, text=True
    )
    count, *modules = done.stdout.split()
    assert int(count) > 30
    assert not {"scipy", "pandas", "sklearn", "matplotlib", "jinja2", "distributed"} & set(modules)


@pytest.fixture
def algorithms(qgis_app):
    return qgis_app.processingRegistry().providerById("sdm").algorithms()


def test_every_algorithm_is_explained(algorithms):
    for algorithm in algorithms:
        assert len(algorithm.shortHelpString()) > 80, algorithm.id()
        assert algorithm.icon().pixmap(16).width(), algorithm.id()
        for parameter in algorithm.parameterDefinitions():
            assert parameter.help(), (algorithm.id(), parameter.name())
            assert parameter.name().startswith("OUTPUT") == parameter.isDestination(), (
                algorithm.id(),
                parameter.name(),
            )


def test_a_dialog_shows_a_beginner_few_inputs(algorithms):
    for algorithm in algorithms:
        inputs = [parameter for parameter in algorithm.parameterDefinitions() if not parameter.isDestination()]
        assert sum(not parameter.flags() & Qgis.ProcessingParameterFlag.Advanced for parameter in inputs) <= 10, (
            algorithm.id()
        )


def test_no_two_fields_of_a_dialog_share_a_label(algorithms):
    for algorithm in algorithms:
        labels = Counter(parameter.description().casefold() for parameter in algorithm.parameterDefinitions())
        assert [label for label, count in labels.items() if count > 1] == [], algorithm.id()


def test_a_study_area_is_never_under_advanced(algorithms):
    areas = [(a.id(), p) for a in algorithms for p in a.parameterDefinitions() if p.name().endswith("STUDY_AREA")]
    assert len(areas) > 20
    assert not [key for key, area in areas if area.flags() & Qgis.ProcessingParameterFlag.Advanced]


def test_nothing_needed_is_marked_optional(algorithms):
    """Of two ways to give an input the first is marked as needed, and a dialog left empty shows what it lacks."""
    for algorithm in algorithms:
        inputs = [each for each in algorithm.parameterDefinitions() if not each.isDestination()]
        optional = {each.name() for each in inputs if each.flags() & Qgis.ProcessingParameterFlag.Optional}
        usual = {first.name() for first, second in pairwise(inputs) if second.description().startswith("Or ")}
        if algorithm.parameterDefinition("OCCURRENCES") and algorithm.parameterDefinition("FIELDS"):
            usual |= set() if algorithm.parameterDefinition("MODEL") else {"PREDICTORS"}
        assert not usual & optional, algorithm.id()
        needed = [each for each in inputs if each.name() not in optional and each.defaultValue() is None]
        assert needed or algorithm.name() in ("exampledata", "getclimate"), f"{algorithm.id()}: see `needed_unless`"


@pytest.mark.parametrize(("jargon", "meaning"), [("ror", "relative occurrence rate"), ("held apart", "no part")])
def test_jargon_is_explained_where_it_appears(algorithms, jargon, meaning):
    for algorithm in algorithms:
        fields = [*algorithm.parameterDefinitions(), *algorithm.outputDefinitions()]
        texts = [algorithm.shortHelpString(), *(each.description() for each in fields)]
        texts += [each.help() for each in algorithm.parameterDefinitions()]
        assert not [text for text in texts if re.search(rf"\b{jargon}\b", text) and meaning not in text]


def test_the_reference_is_up_to_date(algorithms):
    assert {path.name: path.read_text(encoding="utf-8") for path in written()} == pages(algorithms), "run `make docs`"


def test_links_between_the_docs_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
            target = page.parent / link if link else page
            assert target.exists(), (page.name, link)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                    page.name
                )


def test_the_plugin_and_the_engine_have_one_version():
    assert metadata()["version"] == VERSION
