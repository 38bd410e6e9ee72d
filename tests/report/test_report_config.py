"""`[tool.modelviz]`, and budgets as people type them."""

import json
import random

import pytest

from modelviz import ModelvizError
from modelviz.report.budgets import parse_budget
from modelviz.report.config import read_config

ONE = '[[tool.modelviz.models]]\nname = "mlp"\ntarget = "model.py:fn"\n'
FULL = """[tool.modelviz]
theme = "dark"
max-params = "25M"

[[tool.modelviz.models]]
name = "mlp"
target = "model.py:fn"
inputs = ["f32[8,784]", "is_training=False"]
depth = 2
color_by = "flops"
max-flops = 1.5e9

[[tool.modelviz.models]]
target = "big/model.py:fn"
inputs = "f32[1]"
expand = "block_*"
fold = false
max-params = 1_000_000
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "pyproject.toml").write_bytes(text.encode())
        return read_config(tmp_path / "pyproject.toml")

    return read


@pytest.mark.parametrize("text", [FULL, "\ufeff" + FULL.replace("\n", "\r\n")])
def test_a_model_has_the_shared_settings_unless_it_sets_its_own(read, text):
    first, second = read(text)
    assert (first.name, first.inputs) == ("mlp", ("f32[8,784]", "is_training=False"))
    assert first.view == {"theme": "dark", "depth": 2, "color_by": "flops"}
    assert first.budgets == {"max-params": 25_000_000, "max-flops": 1_500_000_000}
    assert (second.name, second.stem) == ("big/model.py:fn", "big-model-py-fn")
    assert second.view == {"theme": "dark", "expand": ("block_*",), "fold": False}
    assert (second.inputs, second.budgets) == (("f32[1]",), {"max-params": 1_000_000})


@pytest.mark.parametrize(
    "text",
    [
        '[tool.modelviz.models.mlp]\ntarget = "model.py:fn"',
        '[tool.modelviz.models]\nname = "mlp"\ntarget = "model.py:fn"',
        '[tool.modelviz]\nmodels = [{ Name = " mlp\u00a0", target = "model.py:fn " }]',
    ],
)
def test_other_ways_to_list_a_model(read, text):
    assert read(text) == read(ONE)


@pytest.mark.parametrize(
    "name, stem",
    [("../../up", "up"), ("Index", "Index-model"), ("出力 v1.2", "出力-v1-2"), ("?", "model")],
)
def test_any_name_gives_a_plain_file_name(read, name, stem):
    assert read(ONE.replace("mlp", name))[0].stem == stem


@pytest.mark.parametrize(
    "text, words",
    [
        (
            ONE + "max-parms = 5",
            "model 'mlp': there is no key 'max-parms'. Did you mean 'max-params'",
        ),
        (ONE + "input = []", "Did you mean 'inputs'"),
        (ONE.replace("models", "model"), "no key 'model'. Did you mean 'models'"),
        (ONE + 'depth = "2"', "depth is '2'. Give a whole number"),
        (ONE + "depth = true", "depth is True. Give a whole number"),
        (ONE + "depth = -1", "0 or more"),
        (ONE + 'ops = "yes"', "ops is 'yes'. Give true or false"),
        (ONE + "inputs = [8, 784]", "inputs is [8, 784]. Give a list of texts"),
        (ONE + 'theme = "drak"', "Did you mean 'dark'"),
        (ONE + "max-params = 25M", "line 4"),
        (ONE + "max-params = 1\nmax_params = 2", "max-params is given twice"),
        (ONE + ONE.replace("mlp", "MLP"), "would replace those of 'mlp'"),
        ("[[tool.modelviz.models]]\ndepth = 1", "model 1: it has no target"),
        ('[tool.modelviz]\nmodels = ["model.py:fn"]', "not a table"),
        ('[tool.modelviz]\ntarget = "model.py:fn"', "[[tool.modelviz.models]]"),
        ("[tool.modelviz]", "lists no models"),
        ("", "no [tool.modelviz]"),
    ],
)
def test_a_mistake_is_named(read, text, words):
    with pytest.raises(ModelvizError) as caught:
        read(text)
    assert words in str(caught.value) and "pyproject.toml" in str(caught.value)


@pytest.mark.parametrize(
    "key, values, amount",
    [
        ("params", ["25M", "25 m", "25 million", "25M parameters", "25,000,000", 25e6], 25_000_000),
        ("params", ["1.5e9", 1.5e9, "1.5B", "1.5 bn", "1_500_000_000", "1500M"], 1_500_000_000),
        ("params", ["0.007B", "7\u202f000\u202f000", "\uff17\uff2d"], 7_000_000),
        ("flops", ["8.2 GFLOPs", "8.2G", "8.2gflop", "8.2e9 FLOPs", 8.2e9], 8_200_000_000),
        ("flops", [1e18, "1000 PFLOPs"], 10**18),
        ("bytes", ["100 MB", "100M", "0.1GB", "100000000 B"], 100_000_000),
        ("activations", ["2 GiB", "2048Mi"], 2 << 30),
    ],
)
def test_budgets(key, values, amount):
    assert [parse_budget(f"max-{key}", value) for value in values] == [amount] * len(values)


@pytest.mark.parametrize(
    "value",
    ["1,5M", "1,250M", "25.000", 2.5, -1, "", "lots", "25 MB", "4 GMACs", True, [1], float("inf")],
)
def test_a_budget_that_is_unclear_is_refused(value):
    with pytest.raises(ModelvizError, match=r"max-params is .*25M"):
        parse_budget("max-params", value)


def test_any_config_gives_models_or_a_clear_error(read):
    rng = random.Random(0)
    values = ["", "\0", "a/b", "1e99", "9" * 5000, "~nobody", "LR", "25M", -1, 0, 2, 10**30, 1.5]
    values = [*map(json.dumps, [*values, True, [], [[]], ["x", 1]]), "{}", "nan", "2020-01-01"]
    values += ["{ a = 1 }", "[{}]", "[{ target = 1 }]", "9" * 5000, "[" * 2000]
    keys = ["name", "target", "inputs", "models", "theme", "direction", "depth", "max-flops", '""']
    read_well = 0
    for _ in range(600):
        lines = FULL.splitlines()
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(lines))
            line, cut = lines[at], rng.randint(0, len(lines[at]))
            lines[at] = rng.choice(
                [
                    f"{rng.choice(keys)} = {rng.choice(values)}",
                    f"{line.partition('=')[0]}= {rng.choice(values)}",
                    line[:cut] + rng.choice("[]\"'.=é\0 ") + line[cut + 1 :],
                    "",
                ]
            )
        try:
            models = read("\n".join(lines))
        except ModelvizError as error:
            assert "pyproject.toml" in str(error)
            continue
        read_well += 1
        for model in models:
            assert model.target and model.stem.replace("-", "").replace("_", "").isalnum()
            assert all(type(limit) is int and limit >= 0 for limit in model.budgets.values())
            assert all(type(text) is str for text in model.inputs)
    assert 50 < read_well < 550
