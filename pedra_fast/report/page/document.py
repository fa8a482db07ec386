"""HTML files that open from disk, and make no request of any server."""

import hashlib
from base64 import b64encode
from pathlib import Path
from typing import Any

from ... import __version__
from ...errors import UsageError, needs_extra
from ...io.output import (
    blank_checksum,
    is_unedited,
    output_errors,
    require_replaceable,
    with_checksum,
    write_atomically,
)
from ..tables.exports import FORMATS
from ..tables.result_table import Estimate
from ..text import counted, printable

with needs_extra("report"):
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

_POLICY = "default-src 'none'; {}; style-src '{}'; base-uri 'none'; form-action 'none'"
_SCRIPTED_SOURCES = "img-src data: 'self' file:; media-src 'self' file:; script-src '{}'"
_REPORTS = ("comparison", "traffic")  # the page names that `pedra report` may replace
_LEGACY_ENDING = b"runs no script and makes no request.</footer>\n</body>\n</html>"


def _digest(text: str) -> str:
    return f"sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def _embedded(content: bytes | str, media_type: str) -> Markup:
    if isinstance(content, str):
        content, media_type = content.encode(), f"{media_type};charset=utf-8"
    return Markup(f"data:{media_type};base64,{b64encode(content).decode()}")


def _printable_value(value: object) -> object:
    """Control characters, and bytes that are not UTF-8, are written as escapes."""
    is_raw = isinstance(value, str) and not isinstance(value, Markup)
    return printable(text) if is_raw and not (text := str(value)).isprintable() else value


def _shortened(text: str, limit: int) -> str:
    """Elides the middle, since names often differ only at the end."""
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]}…{text[1 - limit // 3 :]}"


def _is_report(path: Path) -> bool:
    """A page from before the checksum is recognised by its last line."""
    is_legacy = path.read_bytes().rstrip().endswith(_LEGACY_ENDING)
    return is_legacy or any(is_unedited(path, kind) for kind in _REPORTS)


def check_destination(out: Path, force: bool | None = None) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{out}: --out must end in .html")
    with output_errors(out):
        if not out.parent.is_dir() or (out.exists() and not out.is_file()):
            raise UsageError(f"{out}: --out must name a file in a folder that exists")
        require_replaceable(out, _is_report, "name", force)


def write_page(out: Path, package: str, name: str, **content: Any) -> None:
    """Renders NAME.html, which extends frame.html, with NAME.css. Both are in the `templates` of
    `package`. If NAME.js is there too, the page runs it, and may show the files beside the page."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader(__package__)])
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "counted": counted, "shortened": _shortened}
    environment.tests["estimate"] = lambda cell: isinstance(cell, Estimate)
    style = "".join(loader.get_source(environment, f"{sheet}.css")[0] for sheet in ("frame", name))
    has_script = f"{name}.js" in loader.list_templates()
    script = loader.get_source(environment, f"{name}.js")[0] if has_script else ""
    sources = _SCRIPTED_SOURCES.format(_digest(script)) if has_script else "img-src data:"
    environment.globals |= {
        "formats": FORMATS,
        "policy": Markup(_POLICY.format(sources, _digest(style))),
        "style": Markup(style),
        "script": Markup(script),
        "version": __version__,
    }
    text = environment.get_template(f"{name}.html").render(content)
    with output_errors(out):
        page = f"{text}\n<!-- {blank_checksum(name)} -->\n"
        write_atomically(out, with_checksum(page.encode(), name))
