"""A bundle is an object's forms by MIME type, as a notebook would get them.

Where an image library or a chart library would open a window, its object is shown as a bundle.
"""

from __future__ import annotations

import sys
from io import BytesIO

from .import_hooks import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .import_hooks import Hook

    Bundle = dict[str, Any]

METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "application/pdf": "_repr_pdf_",
    "image/jpeg": "_repr_jpeg_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
}
CHART_TYPES = ("application/vnd.plotly.", "application/vnd.vega")
PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
# The usual compression would take seconds for a larger image.
MAX_WELL_COMPRESSED_PIXELS = 2 << 20


def bundle_of(value: object) -> Bundle:
    """What its own methods give, without plain text. This needs no IPython, so it is quick."""
    given = call(value, "_repr_mimebundle_", include=None, exclude=None)
    bundle = dict(given) if isinstance(given, dict) else {}
    for mime, method in METHODS.items():
        if mime not in bundle and (data := call(value, method)) is not None:
            bundle[mime] = data
    return bundle


def call(value: object, name: str, **options: None) -> Any:
    try:
        # By the type, since a mock claims to have every method.
        method = getattr(value, name, None) if hasattr(type(value), name) else None
        data = method(**options) if callable(method) else None
    except NotImplementedError:
        return None
    except Exception as error:
        print(f"{name} failed: {type(error).__name__}: {error}", file=sys.stderr)
        return None
    # The second of a pair is metadata.
    return data[0] if isinstance(data, tuple) and len(data) == 2 else data


def is_chart(bundle: Bundle) -> bool:
    return any(mime.startswith(CHART_TYPES) for mime in bundle)


def hooks(show: Callable[[Any], None]) -> dict[str, Hook]:
    """`show` gets each object that the program shows."""

    def show_method(self: object, *_: object, **__: object) -> None:
        show(self)

    def adapt_pillow(module: Any) -> None:
        module.Image.show = show_method
        module.Image._repr_png_ = png_of_image
        module.Image._repr_jpeg_ = lambda _: None

    def adapt_plotly_figure(module: Any) -> None:
        module.BaseFigure._repr_mimebundle_ = bundle_of_plotly
        if "_ipython_display_" in vars(module.BaseFigure):
            del module.BaseFigure._ipython_display_

    def show_plotly(fig: Any, *_: object, **__: object) -> None:
        is_plain = isinstance(fig, dict)
        show(__import__("plotly.graph_objects").graph_objects.Figure(fig) if is_plain else fig)

    def adapt_altair(module: Any) -> None:
        module.TopLevelMixin._repr_mimebundle_ = bundle_of_altair
        module.TopLevelMixin.show = module.TopLevelMixin.display = show_method

    return {
        "PIL.Image": after_import(adapt_pillow),
        "plotly.basedatatypes": after_import(adapt_plotly_figure),
        "plotly.io._renderers": after_import(lambda module: setattr(module, "show", show_plotly)),
        "altair": after_import(adapt_altair),
    }


def png_of_image(image: Any) -> bytes:
    if image.mode not in PNG_MODES:
        image = image.convert("RGBA" if image.mode.endswith(("A", "a")) else "RGB")
    png = BytesIO()
    is_large = image.width * image.height > MAX_WELL_COMPRESSED_PIXELS
    image.save(png, "PNG", compress_level=1 if is_large else -1)
    return png.getvalue()


def bundle_of_plotly(figure: Any, *_: object, **__: object) -> Bundle:
    from json import loads
    from zlib import crc32

    text = figure.to_json()
    # The page loads plotly.js, which has 5 MB. Its id is not random, so that a replay matches.
    page = figure.to_html(include_plotlyjs="cdn", div_id=f"chart-{crc32(text.encode()):08x}")
    return {"application/vnd.plotly.v1+json": loads(text), "text/html": page}


def bundle_of_altair(chart: Any, *_: object, **__: object) -> Bundle:
    altair = sys.modules["altair"]
    # A notebook's limit of 5,000 rows is to keep its file small. A result has limits of its own.
    with altair.data_transformers.enable("default", max_rows=None):
        spec, page = chart.to_dict(), chart.to_html()
    major = altair.VEGALITE_VERSION.partition(".")[0]
    return {f"application/vnd.vegalite.v{major}+json": spec, "text/html": page}
