import json
import subprocess
import sys
from pathlib import Path

import pytest

import modelviz

FIXTURE = Path(__file__).parent.parent / "fixtures" / "probe-1.json"


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_a_saved_probe_draws_the_same_without_a_framework(broken, tmp_path):
    broken.save(file := tmp_path / "probe.json")
    assert strict(file.read_text())["cause"] == broken.cause
    assert strict(modelviz.load(file).to_bytes("json")) == strict(file.read_text())
    code = (
        "import sys, modelviz; d = modelviz.load(sys.argv[1]); d.summary().to_text();"
        "d.explore().html; assert not {'jax', 'torch'} & set(sys.modules);"
        "sys.stdout.buffer.write(d.to_bytes('svg'))"
    )
    done = subprocess.run([sys.executable, "-c", code, file], capture_output=True, check=True)
    assert done.stdout == broken.to_bytes("svg")


def test_the_first_format_keeps_opening():
    diagram, saved = modelviz.load(FIXTURE), json.loads(FIXTURE.read_text())
    assert (diagram.cause["path"], diagram.cause["op"]) == ("block_3", "exp")
    again = json.loads(diagram.to_bytes("json"))["rows"]
    assert all(new.items() >= old.items() for new, old in zip(again, saved["rows"], strict=True))


def test_a_probe_is_no_change_from_the_trace_of_its_model(healthy, broken):
    assert modelviz.diff(healthy, broken).changes == ()


def first_stats(readings):
    return next(run[0] for runs in readings["runs"].values() for run in runs if run[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda readings: readings.pop("runs"),
        lambda readings: readings["runs"].update(nowhere=[]),
        lambda readings: readings["cause"].__setitem__(0, "nowhere"),
        lambda readings: first_stats(readings).__setitem__(2, float("nan")),
        lambda readings: first_stats(readings).__setitem__(0, -1),
        lambda readings: readings.update(gradients={"w": [-1]}),
    ],
)
def test_damaged_readings_are_refused(broken, tmp_path, damage):
    document = json.loads(broken.to_bytes("json"))
    damage(document["readings"])
    (file := tmp_path / "probe.json").write_text(json.dumps(document))
    with pytest.raises(modelviz.ModelvizError, match="is damaged"):
        modelviz.load(file)
