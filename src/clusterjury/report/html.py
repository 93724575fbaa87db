"""One self-contained page: no network, all text escaped, and only our own script allowed to run."""

from base64 import b64encode
from contextlib import suppress
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import clusterjury
from clusterjury.report import palette, wording
from clusterjury.report.text import plain
from clusterjury.runtime.files import PathLike, replacing

_LIBRARIES = {"d3.LICENSE": "d3.min.js", "plot.LICENSE": "plot.umd.min.js"}


@cache
def _script(with_charts: bool) -> tuple[str, str]:
    """And its hash."""

    def read(name: str) -> str:
        return files(__package__).joinpath(name).read_text("utf-8")

    parts = [f"/* {read(f'vendor/{x}')}*/\n{read(f'vendor/{y}')}" for x, y in _LIBRARIES.items()]
    script = "\n".join([*parts * with_charts, read("templates/explore.js")])
    return script, b64encode(sha256(script.encode()).digest()).decode()


@cache
def _templates() -> Any:
    from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
    from markupsafe import Markup

    class Compiled(FileSystemBytecodeCache):
        """Compiling templates would be a tenth of a small run. They go beside the .pyc files."""

        def load_bytecode(self, bucket: Any) -> None:
            with suppress(Exception):  # A damaged entry is compiled again.
                super().load_bytecode(bucket)

        def dump_bytecode(self, bucket: Any) -> None:
            with suppress(OSError):
                Path(self.directory).mkdir(exist_ok=True)
                super().dump_bytecode(bucket)

    folder = Path(cache_from_source(__file__)).parent
    templates = Environment(
        bytecode_cache=Compiled(str(folder), f"{clusterjury.__version__}.%s.jinja"),
        loader=PackageLoader("clusterjury.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value, 5000) if type(value) is str else value,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.filters |= {
        "percent": wording.percent,
        "counted": wording.counted,
        "number": wording.number,
        "brief": lambda text, most=60: plain(text, most),
        "svg": lambda chart: Markup(chart.inline()),
    }
    templates.globals |= {"palette": palette, "version": clusterjury.__version__}
    return templates


def render(template: str, data: Any = None, **content: Any) -> str:
    """A page with `data` gets the script that explores it."""
    script, digest = _script(bool(data["rows"])) if data else ("", "")
    page = _templates().get_template(template)
    return page.render(data=data, script=script, digest=digest, **content)


def write_page(page: str, path: PathLike) -> None:
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def framed(page: str) -> str:
    """For a notebook, whose styles and scripts must not mix with ours."""
    style = "width:100%;height:720px;border:1px solid #c9cfd6;resize:vertical"
    start = f'<iframe title="Report" sandbox="allow-scripts" style="{style}"'
    return f'{start} srcdoc="{escape(page)}"></iframe>'
