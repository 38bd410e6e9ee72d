"""The sweep in benchmarks/zoo keeps failures in its count."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest

import modelviz
from modelviz.api import trace_request
from modelviz.capture.request import Request

torch = pytest.importorskip("torch")
nn = torch.nn


class Mismatched(torch.nn.Module):
    main_input_name = "input_ids"

    def forward(self, input_ids):
        return input_ids.split([1, 2], -1)


class Closed(torch.nn.Module):
    def forward(self, x, mask=None):
        raise ValueError("It runs only within another model.")


class Picky(torch.nn.Module):
    def forward(self, x, mask=None):
        if mask is None:
            raise ValueError("It needs a mask.")


class Chain(torch.nn.Sequential):
    def forward(self, x):
        return super().forward(x)


class Joining(torch.nn.Sequential):
    def forward(self, x):
        return super().forward(torch.cat([x, *[x[:, :1]] * 4], 1))


class Gapped(torch.nn.Module):
    layer = None

    def forward(self, x):
        return self.layer(x)


class GappedForImages(Gapped):
    def forward(self, x):
        if x.dim() != 4:
            return x
        return self.layer(x)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (Closed, "It refuses any call"),
        (Picky, ""),
        (Gapped, "Every call runs layer"),
        (GappedForImages, ""),
        (lambda: Joining(nn.Conv2d(4, 2, 1)), "A layer is too narrow"),
        (lambda: Joining(nn.Conv2d(5, 2, 1)), ""),
        (lambda: Chain(nn.Conv2d(3, 2, 1), nn.Conv2d(3, 2, 1)), "Its layers do"),
        (lambda: Chain(nn.Conv2d(4, 2, 1)), ""),
        (lambda: Chain(nn.Conv2d(3, 2, 1), nn.Flatten(), nn.Linear(50, 1)), ""),
    ],
)
def test_a_failure_that_another_input_might_cure_stays_in_the_count(build, reason, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    own_failure = importlib.import_module("benchmarks.zoo.own_failures").own_failure
    request = Request(build(), (), {"x": modelviz.spec("f32[1,3,4,4]")}, "")
    with pytest.raises((ValueError, RuntimeError, TypeError)) as raised:
        trace_request(request)
    found = own_failure(SimpleNamespace(build=lambda name: build()), "", raised.value, request)
    assert found.startswith(reason) and bool(found) == bool(reason)


def test_a_model_that_took_too_long_is_set_aside_only_if_no_call_can_run(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    own_gap = importlib.import_module("benchmarks.zoo.own_failures").own_gap
    library = SimpleNamespace(build=lambda name: globals()[name]())
    assert own_gap(library, "Gapped") and not own_gap(library, "GappedForImages")


class Library:
    def request(self, name):
        width = 5 if name == "misfed" else 4
        return Request(self.build(name), (modelviz.spec(f"f32[1,{width}]"),), {}, name)

    def build(self, name):
        if name == "unbuilt":
            raise ValueError("no <width>")
        return Mismatched() if name == "unrun" else torch.nn.Linear(4, 2)


def test_only_what_the_library_cannot_build_or_run_is_set_aside(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    results, trial, gallery = (
        importlib.import_module(f"benchmarks.zoo.{name}")
        for name in ("results", "trial", "gallery")
    )
    (tmp_path / "mine").mkdir()
    for name in ("fine", "misfed", "unbuilt", "unrun"):
        trial.examine(Library(), result := results.Result("mine", name), tmp_path)
        result.save(tmp_path)
    saved = results.read_all(tmp_path)
    assert [result.verdict for result in saved] == ["passes", "fails", "set aside", "set aside"]
    assert results.tally(saved).startswith("1 of 2 pass (50.0%)")
    page = gallery.write_gallery(tmp_path).read_text()
    assert page.index("<h3>misfed") < page.index("<h3>fine") < page.index("<h3>unbuilt")
    assert "no &lt;width&gt;" in page and (tmp_path / "mine" / "fine.svg").exists()


def test_a_number_that_the_config_lacks_is_unconfirmed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    unconfirmed = importlib.import_module("benchmarks.zoo.facts").unconfirmed
    diagram = modelviz.trace(nn.TransformerEncoderLayer(16, 4), torch.ones(5, 2, 16))
    assert unconfirmed(diagram, {"text": {"num_heads": [2, 8]}, "layers": 4}) == ["4 heads"]
    assert not unconfirmed(diagram, {"text": {"num_heads": [2, 4]}})
    assert not unconfirmed(diagram, {"layers": 2})
