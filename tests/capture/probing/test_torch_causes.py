import inspect

import pytest
from torch_models import net, nn, torch

import modelviz
from modelviz.targets.failures import explained

X = torch.linspace(-1, 1, 16).reshape(4, 4)
HIDDEN = torch.ones(4, 4, dtype=torch.bool).triu(1)
F = nn.functional


def blamed(*args):
    cause = modelviz.probe(*args).cause
    return cause and (cause["op"], cause["value"], cause["pass"])


def changed(tensor, index, value):
    tensor = tensor.clone()
    tensor[index] = value
    return tensor


class Attend(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, x):
        scores = (self.gain * x @ x.T).masked_fill(HIDDEN, -torch.inf)
        weights = scores.exp()
        return weights / weights.sum(-1, keepdim=True) @ x


def test_an_overflow_is_found_in_its_copy_and_line():
    cause = modelviz.probe(nn.Sequential(*map(Attend, (1, 1, 500, 1))), X).cause
    line = inspect.getsourcelines(Attend.forward)[1] + 2
    assert (cause["op"], cause["value"], cause["path"]) == ("exp", "inf", "2")
    assert cause["source"] == f"test_torch_causes.py:{line}"
    assert cause["operands"][0]["max"] > 89


def with_buffer():
    model = net(lambda self, x: (x + self.mask).softmax(-1))
    model.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(4))
    return model


def assigned(x):
    x = x * 1
    x[HIDDEN] = -torch.inf
    return x


MASKED = {
    "fill": lambda: Attend(1),
    "buffer": with_buffer,
    "returned": lambda: lambda x: x.masked_fill(x < 0, -torch.inf),
    "assigned": lambda: assigned,
    "in place": lambda: lambda x: (x * 1).masked_fill_(HIDDEN, float("-inf")).log_softmax(-1),
    "full": lambda: lambda x: x + torch.full((4, 4), -torch.inf).triu(1),
    "full like": lambda: lambda x: torch.where(x > 0, x, torch.full_like(x, -torch.inf)),
    "log": lambda: lambda x: (x + (~HIDDEN).float().log()).softmax(-1),
    "fused": lambda: lambda x: F.scaled_dot_product_attention(x, x, x, ~HIDDEN),
    "layer": lambda: net(
        lambda self, x: self.attn(x, x, x, attn_mask=HIDDEN)[0].sum(),
        attn=nn.MultiheadAttention(4, 2),
    ),
    "empty": lambda: lambda x: torch.empty(4, 4).copy_(x),
    "mended": lambda: lambda x: x.log().nan_to_num(),
}


@pytest.mark.parametrize("name", MASKED)
def test_a_healthy_model_has_no_cause(name):
    assert blamed(MASKED[name](), X) is None


def test_a_row_that_is_all_masked_blames_the_softmax():
    found = blamed(lambda x: x.masked_fill(x < 0, -torch.inf).softmax(-1), X)
    assert found == ("softmax", "nan", "forward")


def either(x):
    return torch.cond(x.sum() > 0, lambda x: x.log(), lambda x: (x * x).sqrt(), (x,))


@pytest.mark.parametrize("target", [either, torch.vmap(either)])
def test_a_branch_that_is_not_taken_is_no_cause(target):
    assert blamed(target, -abs(X)) is None
    assert blamed(target, X.T + 0.5) == ("log", "nan", "forward")


def test_under_vmap_each_row_takes_its_own_branch():
    assert blamed(torch.vmap(either), X + 0.5) is None
    assert blamed(torch.vmap(either), X + 0.4) == ("log", "nan", "forward")


@pytest.mark.parametrize("transform", [lambda f: f, torch.vmap])
def test_of_two_bad_cases_the_one_that_is_selected_is_the_cause(transform):
    target = transform(lambda x: torch.where(x > 0, x.log(), x.sqrt()))
    assert blamed(target, X) == ("sqrt", "nan", "forward")


def test_an_op_in_place_has_the_range_that_it_read():
    cause = modelviz.probe(lambda x: (x * 200)[2:].exp_().sum(0), X).cause
    assert (cause["op"], cause["operands"][0]["max"]) == ("exp", 200)


def returned(model, x):
    return model(x)


def stepped(model, x):
    model(x).backward()
    torch.optim.Adam(model.parameters()).step()


def differentiated(model, x):
    return torch.autograd.grad(model(x), model.w)


def transformed(model, x):
    return torch.func.grad(lambda w: torch.func.functional_call(model, {"w": w}, x))(model.w)


@pytest.mark.parametrize("target", [returned, stepped, differentiated, transformed])
def test_a_nan_in_the_gradient_alone_is_of_the_backward_pass(target):
    def of(function, x):
        model = net(lambda self, x: function(x @ self.w).sum(), w=nn.Parameter(torch.eye(4)))
        return blamed(target, model, x)

    assert of(lambda y: y.abs().sqrt(), X) is None
    assert of(lambda y: y.abs().sqrt(), changed(X, 1, 0)) == ("sqrt", "inf", "backward")
    assert of(lambda y: torch.where(y > 0, y.sqrt(), 0), X) == ("sqrt", "nan", "backward")
    assert of(torch.sqrt, X) == ("sqrt", "nan", "forward")


class Faulty(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.round()

    @staticmethod
    def backward(context, gradient):
        return gradient / 0


@pytest.mark.parametrize("target", [returned, stepped])
def test_a_custom_rule_is_blamed_in_its_module(target):
    rounding = net(lambda self, x: Faulty.apply(x))
    model = net(lambda self, x: self.rounding(self.fc(x)).sum(), fc=None, rounding=rounding)
    cause = modelviz.probe(target, model, X).cause
    assert cause["path"].endswith("rounding") and cause["pass"] == "backward"


def test_a_bad_input_weight_or_buffer_is_named():
    def named(model, x):
        cause = modelviz.probe(model, x).cause
        return cause["op"], cause["name"], cause["path"]

    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval()
    assert named(model, changed(X, 0, torch.nan)) == ("input", "input", "")
    model[1].running_var[0] = torch.nan
    assert named(model, X) == ("buffer", "1.running_var", "1")
    assert named(model.train(), X) == ("buffer", "1.running_var", "1")
    model[1].reset_running_stats()
    assert modelviz.probe(model, 1e20 * X).cause["op"] == "batch_norm"
    model[0].weight.data[0, 0] = torch.inf
    assert named(model, X) == ("weight", "0.weight", "0")


def test_a_weight_that_overflows_in_its_cast_blames_the_cast():
    model = net(lambda self, x: x.half() @ self.w.T.half(), w=nn.Parameter(1e6 * torch.eye(4)))
    cause = modelviz.probe(model, X).cause
    assert (cause["op"], cause["operands"][0]["max"]) == ("half", 1e6)


def test_a_nan_that_leaves_as_a_number_is_followed():
    assert blamed(lambda x: x.log().sum().item(), X) == ("log", "nan", "forward")
    assert blamed(lambda x: x * x.log().sum().item(), X) == ("log", "nan", "forward")


@pytest.mark.parametrize(
    "check",
    [
        lambda p: torch.distributions.Normal(p, 1, validate_args=True),
        lambda p: torch.multinomial(p, 1),
    ],
)
def test_a_model_that_raises_on_a_nan_tells_where_it_began(check):
    with pytest.raises((ValueError, RuntimeError)) as raised:
        modelviz.probe(lambda x: check(x.log().softmax(-1)), X)
    assert raised.value.diagram.cause["op"] == "log" and raised.value.diagram.to_svg()
    assert "The NaN comes from log" in explained(raised.value)


def test_an_error_after_a_mask_has_no_cause():
    with pytest.raises(RuntimeError) as raised:
        modelviz.probe(lambda x: Attend(1)(x) @ x[1:], X)
    assert raised.value.diagram.cause is None


def test_an_update_that_spoils_a_weight_is_a_cause():
    model = nn.Linear(4, 4)

    def step(x):
        (0 * model(x)).sum().backward()
        torch.optim.Adam(model.parameters(), eps=0).step()

    assert blamed(step, X)[:2] == ("addcdiv", "nan")


def test_the_log_of_a_mask_is_no_cause():
    model = net(lambda self, x, allowed: (x + allowed.log()).log_softmax(-1))
    assert blamed(model, X, torch.eye(4)) is None


def test_a_call_in_a_python_loop_is_told_by_number():
    def repeated(self, x):
        for _ in range(6):
            x = x.exp()
        return x

    assert (
        "from exp, call 4 of 6, at " in modelviz.probe(net(repeated), torch.ones(2)).cause["text"]
    )


def test_a_nan_is_followed_through_layers_that_only_pass_it_on():
    model = net(lambda self, x: self.skip(self.skip(x.log())) * 2, skip=nn.Identity())
    cause = modelviz.probe(model, torch.tensor([-1.0, 2])).cause
    assert (cause["op"], cause["operands"][0]["min"]) == ("log", -1)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_nan_that_numpy_made_is_found_where_it_is_read():
    cause = modelviz.probe(lambda x: torch.from_numpy((x.numpy() - 2) ** 0.5) + 1, X).cause
    assert "made by NumPy, has NaN when it is read at test_torch_causes.py:" in cause["text"]
