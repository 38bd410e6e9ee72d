"""`--input` values as people paste them."""

import pytest

from modelviz import ModelvizError, spec
from modelviz.targets.inputs import parse_inputs


@pytest.mark.parametrize(
    "text",
    [
        "torch.Size([8, 784])",
        "TensorShape([8, 784])",
        "'f32[8,784]'",
        '"8x784"',
        "\u2018(8, 784)\u2019",
    ],
)
def test_a_pasted_shape_is_read(text):
    ((value,), _) = parse_inputs([text])
    assert (value.shape, value.dtype) == ((8, 784), "float32")


def test_quotes_from_cmd_are_dropped_and_those_of_a_text_are_not():
    _, given = parse_inputs(["'a=i32[2]'", "b='i32[2]'", "'c=False'", "d='8x8'", "e='key'"])
    assert (given["a"].shape, given["b"].shape, given["c"]) == ((2,), (2,), False)
    assert [(type(given[name]), given[name]) for name in "de"] == [(str, "8x8"), (str, "key")]
    _, given = parse_inputs(["a='(8, 784)'", "b='torch.Size([8, 784])'", "c=(None, None)"])
    assert given == {"a": "f32[8,784]", "b": "f32[8,784]", "c": (None, None)}
    assert parse_inputs(["'mean'"]) == (("mean",), {})


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        ("(None, 784)", "f32[1,784]"),
        ("x=(None, None, 3)", "f32[1,1,3]"),
        ("(1, None, 64)", "f32[1,1,64]"),
        ("x='(None, 784)'", "f32[1,784]"),
        ("(-1, 784)", "f32[1,784]"),
        ("int64[?,128]", "i64[1,128]"),
        ("(batch, 784)", "f32[batch=1,784]"),
        ("i64[B,T=128]", "i64[B=1,T=128]"),
    ],
)
def test_an_open_size_gets_a_spelling_that_works(text, spelling):
    with pytest.raises(ModelvizError) as caught:
        parse_inputs([text])
    assert str(caught.value).endswith(f"as in {spelling}.")
    assert parse_inputs([spelling])[0][0].shape


@pytest.mark.parametrize(
    "text", ["i32[B=1,ctx=8,3]", "jnp.int32[B = 1, ctx=8, 3]", "I32(B=1,ctx=8,3)"]
)
def test_named_axes(text):
    ((value,), named) = parse_inputs([text, f"ids={text}"])
    assert value == "i32[1,8,3]" and value.axes == named["ids"].axes == ("B", "ctx", "3")


@pytest.mark.parametrize("text", ["torch.randn(8,784)", "Float[Array, '8 784']"])
def test_pasted_code_is_told_a_spelling_that_is_right(text):
    with pytest.raises(ModelvizError, match=r"f32\[8,784\]"):
        spec(text)
