"""One self-contained page: no script, no network, and all text escaped."""

from functools import cache
from html import escape
from typing import Any

import clusterjury
from clusterjury.report import palette, wording
from clusterjury.report.text import plain
from clusterjury.runtime.files import PathLike, replacing


@cache
def _templates() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    templates = Environment(
        loader=PackageLoader("clusterjury.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value, 5000) if type(value) is str else value,
    )
    templates.filters |= {
        "percent": wording.percent,
        "counted": wording.counted,
        "number": wording.number,
        "brief": lambda text, most=60: plain(text, most),
        "colour": palette.colour,
        "svg": lambda chart: Markup(chart.inline()),
    }
    templates.globals |= {"meanings": wording.MEANINGS, "version": clusterjury.__version__}
    return templates


def render(template: str, **content: Any) -> str:
    return _templates().get_template(template).render(**content)


def write_page(page: str, path: PathLike) -> None:
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def framed(page: str) -> str:
    """For a notebook, whose styles and ours must not mix."""
    style = "width:100%;height:720px;border:1px solid #c9cfd6;resize:vertical"
    return f'<iframe title="Report" sandbox style="{style}" srcdoc="{escape(page)}"></iframe>'
