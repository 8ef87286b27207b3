import base64
import io
import re
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pages import MARKUP, Parsed
from PIL import Image

from qgis_sdm.core.errors import Cancelled
from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.wording import show
from qgis_sdm.report.axes import Axis, Scale
from qgis_sdm.report.charts import Chart, Figure, bar_chart, heat_map
from qgis_sdm.report.colours import Ramp
from qgis_sdm.report.live import LivePage
from qgis_sdm.report.marks import Band, Line, Points, Rug, Rule, ellipse
from qgis_sdm.report.page import Bullets, Caution, Code, Facts, Heading, Page, Section, Table, render
from qgis_sdm.report.surfaces import Surface


def page_of(*blocks, title="Title"):
    return Page(title, [Section(title, blocks)], title)


def drawn(*marks, **axes):
    return render(page_of(Figure([Chart(marks, **axes)])))


def test_markup_stays_text_everywhere():
    name = MARKUP + '" onclick="x'
    marks = [Line([0, 1], [0, 1], label=name), Points([0], [0], [name]), Rug([0], label=name), Rule(1, label=name)]
    charts = [
        Chart(marks, Axis(name), Axis(name), name, name),
        bar_chart([name], {name: [1]}, Axis(name)),
        heat_map(np.eye(1), [name], [name], Ramp(name)),
    ]
    blocks = [name, Heading(name), Caution(name), Code(name), Bullets([name]), Facts([(name, name)])]
    page = Parsed(render(page_of(*blocks, Table([name], [[name]], name), Figure(charts, name), title=name)))
    assert page.inert
    assert page.texts.count(name) > 20


def test_points_land_where_the_axes_say():
    page = Parsed(drawn(Points([1, 10, 100], [0, 2.5, 10]), x=Axis("x", 1, 100, log=True), y=Axis("y", 0, 10)))
    (border,) = page.all("rect", "border")
    places = [[float(dot["cx"]), float(dot["cy"])] for dot in page.all("circle", "dot")]
    shares = np.array(places) / [float(border["width"]), float(border["height"])]
    np.testing.assert_allclose(shares, [[0, 1], [0.5, 0.75], [1, 0]], atol=1e-3)
    assert "x: 10\ny: 2.5" in page.texts


def test_an_ellipse_lies_at_its_distance():
    covariance = np.array([[2, -950], [-950, 8e5]])
    line = ellipse([7.5, 1800], covariance, 7.38)
    offsets = np.c_[line.x, line.y] - [7.5, 1800]
    np.testing.assert_allclose(np.sum(offsets @ np.linalg.inv(covariance) * offsets, axis=1), 7.38)


def test_a_surface_keeps_its_orientation_and_its_gaps():
    (image,) = Parsed(drawn(Surface(np.array([[0, np.nan], [1, 1]]), Ramp("r")))).all("image")
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(image["href"].split(",")[1]))).convert("RGBA"))
    assert pixels[0, 0].tobytes().hex() == "440154ff"
    assert pixels[1, 0].tobytes().hex() == "fde725ff"
    assert pixels[0, 1, 3] == 0


@pytest.mark.parametrize("values", [[], [np.nan], [0.0], [5e9, 5e9], [1e-12, 2e-12], [1, np.inf, 3]])
def test_degenerate_data_give_valid_shapes(values):
    html = drawn(Line(values, values, dots=True), Band(values, values, values), Rug(values))
    assert Parsed(html).all("rect", "border")
    assert not re.search(r"(?<![a-z])(nan|inf)", html)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(-1e4, 1e4), st.floats(1e-1, 1e3), st.integers(-3, 3))
def test_tick_labels_are_true_and_distinct(low, span, power):
    ticks = Scale.of(Axis(), [np.array([low, low + span]) * 10.0**power]).ticks(6)
    assert 2 <= len({label for _, label in ticks}) == len(ticks) <= 7
    for value, label in ticks:
        assert float(label.replace(",", "").replace("−", "-")) == pytest.approx(value, rel=1e-9, abs=1e-12)


def test_a_large_scatter_keeps_the_page_small():
    assert len(drawn(Points(*np.random.default_rng(0).normal(size=(2, 200_000))))) < 500_000


def test_numbers_read_well():
    shown = [show(value) for value in (None, np.nan, 12345, np.float32(0.5), -0.123456, 1234567.8, True, "-x")]
    assert shown == ["–", "–", "12,345", "0.5", "−0.1235", "1,234,568", "yes", "-x"]
    assert show(-0.0001, ".2f") == "0.00"


def test_a_live_page_reloads_until_it_is_final(tmp_path):
    path = tmp_path / "search.html"
    with LivePage(path, Feedback()) as live:
        live.update(lambda: page_of("step 1"))
        assert Parsed(path).reloads
        live.finish(page_of("done"))
    assert not Parsed(path).reloads
    assert "done" in Parsed(path).texts
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("earlier", [[], ["an earlier report"]])
def test_a_cancelled_live_page_leaves_the_folder_as_it_was(tmp_path, earlier):
    path, log = tmp_path / "search.html", []
    for text in earlier:
        path.write_text(text)
    with pytest.raises(Cancelled), LivePage(path, Feedback(on_info=log.append)) as live:
        live.update(lambda: page_of("step 1"))
        assert "step 1" in Parsed(Path(url2pathname(urlparse(log[0].split()[-1]).path))).texts
        raise Cancelled
    assert [file.read_text() for file in tmp_path.iterdir()] == earlier
