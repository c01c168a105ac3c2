"""Gives matplotlib glyphs for Chinese, Japanese, Korean and emoji, whichever font is asked for.

Settings cannot do that, since styles, seaborn and rcdefaults() replace them.
"""

import contextlib
import os
import shutil
import sys
from typing import Any

CJK_FONT = "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc"
FALLBACK_FONTS = (
    CJK_FONT,
    # For rare characters, and the Japanese wave dash.
    "/usr/share/fonts/truetype/wqy/wqy-zenhei.ttc",
    "/usr/share/fonts/truetype/ancient-scripts/Symbola_hint.ttf",
)
# No mathematical symbol that matplotlib has a command for lies past the radicals that start here.
CJK_CHARACTERS = range(0x2E80, 0x10000)
FONT_LIST_FOLDER = "/var/cache/matplotlib"
# What programs ask for on Windows, macOS and other Linux systems.
CJK_FONT_NAMES = (
    *("SimHei", "SimSun", "NSimSun", "KaiTi", "FangSong", "DengXian", "Microsoft YaHei"),
    *("Microsoft JhengHei", "Arial Unicode MS", "PingFang SC", "PingFang TC", "Heiti SC"),
    *("Heiti TC", "STHeiti", "STSong", "Songti SC", "Hiragino Sans GB", "STKaiti"),
    *("Source Han Sans SC", "Source Han Sans CN", "Noto Sans CJK SC", "Noto Sans CJK TC"),
    *("Noto Sans CJK JP", "Noto Sans CJK KR", "Noto Sans SC", "Noto Sans JP", "Noto Sans KR"),
    *("MS Gothic", "Meiryo", "Yu Gothic", "Hiragino Sans", "IPAGothic", "IPAexGothic"),
    *("TakaoPGothic", "Malgun Gothic", "AppleGothic", "NanumGothic", "NanumBarunGothic"),
)


def load_font_manager(module: Any, load: Any) -> None:
    copy_font_list()
    load(module)
    # Before matplotlib 3.6, a text has one font only.
    if hasattr(module.FontManager, "_find_fonts_by_props"):
        add_fallback_fonts(module.FontManager)
    fonts = module.fontManager.ttflist
    known = {font.name for font in fonts}
    for name in CJK_FONT_NAMES:
        if name not in known:
            fonts.append(module.FontEntry(fname=CJK_FONT, name=name, weight=400, size="scalable"))


def copy_font_list() -> None:
    """Save matplotlib from opening every font: it reads its cache only in a writable folder."""
    folder = sys.modules["matplotlib"].get_cachedir()
    with contextlib.suppress(OSError):
        for name in set(os.listdir(FONT_LIST_FOLDER)) - set(os.listdir(folder)):
            shutil.copyfile(f"{FONT_LIST_FOLDER}/{name}", f"{folder}/{name}")


def add_fallback_fonts(manager_class: Any) -> None:
    find = manager_class._find_fonts_by_props

    def find_with_fallbacks(self: Any, prop: Any, fontext: str = "ttf", *a: Any, **k: Any) -> Any:
        paths = find(self, prop, fontext, *a, **k)
        if fontext != "ttf":
            return paths
        return [*paths, *(path for path in FALLBACK_FONTS if path not in paths)]

    manager_class._find_fonts_by_props = find_with_fallbacks


def load_mathtext(module: Any, load: Any) -> None:
    """A label with a formula in it is set by other code, which knows nothing of fallbacks."""
    load(module)
    get_glyph = module.UnicodeFonts._get_glyph

    def get_glyph_or_cjk(self: Any, name: str, kind: str, symbol: str, *rest: object) -> Any:
        if len(symbol) == 1 and ord(symbol) in CJK_CHARACTERS and not rest:
            for font in self._get_font("default"), *map(module.get_font, FALLBACK_FONTS):
                if font.get_char_index(ord(symbol)):
                    return font, ord(symbol), False
        return get_glyph(self, name, kind, symbol, *rest)

    module.UnicodeFonts._get_glyph = get_glyph_or_cjk
