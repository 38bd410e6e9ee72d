"""The built-in themes, and a user's file that amends one."""

import pytest
from small_diagrams import named

import modelviz
from modelviz.render.theme import load_theme
from modelviz.view.options import THEMES


def luminance(color):
    parts = [byte / 255 for byte in bytes.fromhex(color[1:])]
    linear = [p / 12.92 if p < 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("name", THEMES)
def test_text_is_legible_on_every_fill(name):
    colors = load_theme(name).colors
    for fill in (color for key, color in colors.items() if key.endswith((".fill", "background"))):
        for ink in (colors["text"], colors["detail"]):
            dark, light = sorted(map(luminance, (fill, ink)))
            assert (light + 0.05) / (dark + 0.05) >= 4.5


def test_a_theme_file_amends_a_built_in_one(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_text('base = "Dark"\r\nfont = "Inter"\r\n[data]\r\nfill = "#F0A"\r\n', "utf-8-sig")
    svg = named("net").view(theme=file).to_svg()
    assert 'fill="#ff00aa"' in svg
    assert f'fill="{load_theme("dark").colors["background"]}"' in svg
    assert 'font-family="Inter, ' in svg


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('linear.fil = "#fff"', "no key 'fil' in linear. Did you mean 'fill'"),
        ('text = "red\\" image=\\"x"', "Give a colour"),
        ('font = "a\\"b"', "Give a font's name"),
        ('base = "blue"', "light, dark, print"),
        ("text = ", "TOML"),
    ],
)
def test_a_bad_theme_is_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(modelviz.ModelvizError, match=message):
        named("net").view(theme=tmp_path / "mine.toml")
