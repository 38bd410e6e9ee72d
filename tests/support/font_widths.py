"""Reads the widths of the bundled fonts. Run it to write them anew beside the fonts."""

import json

from fontTools.ttLib import TTFont

from modelviz.layout.text import FONTS


def widths_in(file):
    with TTFont(file) as font:
        advances = {chr(code): font["hmtx"][name][0] for code, name in font.getBestCmap().items()}
        return {"em": font["head"].unitsPerEm, "advances": advances}


if __name__ == "__main__":
    for file in FONTS.glob("LiberationSans-*.ttf"):
        file.with_suffix(".json").write_text(json.dumps(widths_in(file), separators=",:") + "\n")
