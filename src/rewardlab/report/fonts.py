"""A small copy of the figures' font, with which a PDF is written much sooner."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from fontTools import subset  # type: ignore[import-untyped]
from matplotlib.font_manager import fontManager

_FAMILY = "Rewardlab Sans"  # the font's licence asks that a changed copy has another name
_LETTERS = "".join(map(chr, range(32, 127))) + "γλ…“”\N{MINUS SIGN}"
_NAME_IDS = {1: _FAMILY, 4: _FAMILY, 6: _FAMILY.replace(" ", ""), 16: _FAMILY}


def font_families() -> list[str]:
    """Return the families to draw with. Each later one supplies the letters that those before lack.

    Matplotlib parses the whole font again for each PDF, and DejaVu Sans has 6,000 glyphs.
    """
    try:
        _register_the_copy()
    except OSError:  # with nowhere to write it, the figures only take longer
        return ["sans-serif"]
    return [_FAMILY, "sans-serif"]


def without_the_copy(svg: bytes) -> bytes:
    """Drop the copy's name from an SVG, which names its fonts and does not hold them."""
    return svg.replace(f"'{_FAMILY}', ".encode(), b"")


@cache
def _register_the_copy() -> TemporaryDirectory:
    """Make the copy in a folder that lasts as long as this process."""
    options = subset.Options(layout_features=[], legacy_kern=True, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    font = subset.load_font(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), options)
    subsetter = subset.Subsetter(options)
    subsetter.populate(text=_LETTERS)
    subsetter.subset(font)
    for record in font["name"].names:
        record.string = _NAME_IDS.get(record.nameID, record.string)
    folder = TemporaryDirectory(prefix="rewardlab-", ignore_cleanup_errors=True)
    font.save(path := Path(folder.name, "sans.ttf"))
    fontManager.addfont(path)
    return folder
