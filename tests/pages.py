"""Reading HTML pages back, as a browser would."""

import base64
import io
from contextlib import contextmanager
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import patch

MARKUP = '<script>alert("x")</script> $a_b$ {{7*7}} &amp;'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html.read_text(encoding="utf-8") if isinstance(html, Path) else html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip() and self.lasttag != "style":
            self.texts.append(data.strip())

    @property
    def text(self):
        return "\n".join(self.texts)

    def all(self, tag, kind=None):
        return [a for name, a in self.elements if name == tag and (not kind or kind in a.get("class", "").split())]

    @property
    def pictures(self):
        """The RGBA pixels of each map or heat map."""
        from matplotlib.image import imread

        images = [each["xlink:href"] for each in self.all("image") if "pixelated" in each.get("style", "")]
        return [imread(io.BytesIO(base64.b64decode(address.split(",")[1]))) for address in images]

    @property
    def reloads(self):
        return any(meta.get("http-equiv") == "refresh" for meta in self.all("meta"))

    @property
    def inert(self):
        """No script, no handler, and no address outside the page."""
        attributes = [pair for _, given in self.elements for pair in given.items()]
        addresses = [value for name, value in attributes if name in ("src", "href", "xlink:href")]
        return (
            not self.all("script")
            and not any(name.startswith("on") for name, _ in attributes)
            and all(address.startswith(("#", "data:image/png")) for address in addresses)
        )


@contextmanager
def saved_figures():
    """Gives a list of the Matplotlib figures that are written inside the block."""
    from matplotlib.figure import Figure

    figures, save = [], Figure.savefig

    def watched(figure, *arguments, **options):
        figures.append(figure)
        save(figure, *arguments, **options)

    with patch.object(Figure, "savefig", watched):
        yield figures


def artists(figures, label):
    """Everything whose legend label starts with this text."""
    axes = [ax for figure in figures for ax in figure.axes]
    return [each for ax in axes for each in ax.get_children() if str(each.get_label()).startswith(label)]
