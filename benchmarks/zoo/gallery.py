"""One static page of all results and their figures, worst first, with a box to search them."""

from html import escape
from pathlib import Path
from urllib.parse import quote

from modelviz.files import write_atomically

from .results import Result, read_all, tally

_ORDER = ("fails", "passes", "set aside")
_HEAD = """<!doctype html>
<meta charset="utf-8">
<title>The modelviz zoo</title>
<style>
  body { font: 14px sans-serif; margin: 2em }
  input { font: inherit; padding: .4em; width: 30em }
  main { display: grid; gap: 1em; grid-template-columns: repeat(auto-fill, minmax(22em, 1fr)) }
  article { border: 1px solid #ccc; overflow-wrap: anywhere; padding: 0 1em 1em }
  article.fails { border: 2px solid #b3261e }
  img { max-height: 32em; max-width: 100% }
  pre { font-size: 11px; overflow: auto }
</style>
<h1>The modelviz zoo</h1>
"""
_SEARCH = """<p><input type="search" aria-label="Search" placeholder="Name, library or cause"></p>
<script>
  document.querySelector("input").addEventListener("input", ({ target }) => {
    const words = target.value.toLowerCase().split(" ");
    for (const card of document.querySelectorAll("article")) {
      card.hidden = !words.every((word) => card.dataset.text.includes(word));
    }
  });
</script>
"""


def write_gallery(folder: Path) -> Path:
    results = read_all(folder)
    tallies = "".join(
        f"<p><b>{escape(name)}</b>: {tally([r for r in results if r.library == name])}</p>\n"
        for name in sorted({result.library for result in results})
    )
    results.sort(key=lambda result: (_ORDER.index(result.verdict), -(result.bare_share or 0)))
    cards = "\n".join(_card(result) for result in results)
    page = folder / "index.html"
    write_atomically(page, f"{_HEAD}{tallies}{_SEARCH}<main>\n{cards}\n</main>\n".encode())
    return page


def _card(result: Result) -> str:
    text = f"{result.library}: {result.verdict}. {result.cause} {result.remark}"
    text += f" Unconfirmed: {', '.join(result.unconfirmed)}." * bool(result.unconfirmed)
    parts = [f"<h3>{escape(result.name)}</h3><p>{escape(text)}</p>"]
    if result.bare_share is not None:
        link = quote(result.file(Path(), "svg").as_posix())
        parts.append(f"<p>{result.bare_share:.0%} bare ops</p>")
        parts.append(f'<a href="{link}"><img src="{link}" loading="lazy" alt="Its figure"></a>')
    if result.traceback:
        parts.append(f"<details><summary>Traceback</summary><pre>{escape(result.traceback)}</pre>")
        parts.append("</details>")
    words = escape(f"{result.name} {text}".lower())
    return f'<article class="{result.verdict}" data-text="{words}">{"".join(parts)}</article>'
