"""One self-contained HTML page of tables and figures."""

import base64
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2
from matplotlib.figure import Figure

from gated_jax.plots.style import png


def report(
    title: str, tables: Mapping[str, Mapping[str, Any]], figures: Mapping[str, Figure | str], *, lead: str = ""
) -> str:
    """Renders tables and plots as one self-contained HTML page. All text is escaped.

    Args:
        title: The page's heading.
        tables: For each table's heading, its `{name: value}` rows. The first comes before the plots, the others after.
        figures: For each caption, a Matplotlib figure or a text to show above it.
        lead: An opening paragraph.

    Returns:
        The HTML, with the plots embedded as PNG images.
    """
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string((resources.files(__package__) / "report.html.jinja").read_text("utf-8"))
    texts = {caption: each for caption, each in figures.items() if isinstance(each, str)}
    images = {
        caption: base64.b64encode(png(each)).decode() for caption, each in figures.items() if not isinstance(each, str)
    }
    return template.render(title=title, lead=lead, tables=list(tables.items()), images=images, texts=texts)
