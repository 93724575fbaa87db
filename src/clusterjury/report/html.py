"""One self-contained page."""

from html import escape

from clusterjury.runtime.files import PathLike, replacing


def text_page(result: object) -> str:
    return f'<!doctype html><meta charset="utf-8"><pre>{escape(str(result))}</pre>\n'


def write_page(page: str, path: PathLike) -> None:
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
