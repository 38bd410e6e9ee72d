"""`modelviz.intercept` on PyTorch modules."""

import inspect
import threading

import pytest
from graphs import titles
from torch_models import graph_of, net, nn, torch

import modelviz


def logger(log, label=None):
    def interceptor(next_fn, args, kwargs, context):
        log.append(label or (type(context.module).__name__, context.method_name))
        return next_fn(*args, **kwargs)

    return interceptor


def test_sees_each_method_once_even_of_a_class_defined_in_the_block():
    log = []
    with modelviz.intercept(logger(log)):

        class Late(nn.Linear):
            def forward(self, x):
                return self.finish(super().forward(x))

            def finish(self, x):
                return x

        model = nn.Sequential(Late(4, 2))
        log.clear()
        model.eval()(torch.ones(4))
        assert list(inspect.signature(model[0].forward).parameters) == ["x"]
    model(torch.ones(4))
    assert log == [("Sequential", "forward"), ("Late", "forward"), ("Late", "finish")]


def test_may_change_arguments_and_results_or_skip_the_method():
    x = torch.tensor([-1.0, 2.0])
    with modelviz.intercept(lambda next_fn, args, kwargs, context: next_fn(-args[0]) + 1):
        assert nn.ReLU()(x).tolist() == [2, 1]
    with modelviz.intercept(lambda next_fn, args, kwargs, context: "skipped"):
        assert nn.ReLU()(x) == "skipped"


def test_the_last_entered_is_innermost_and_orig_method_skips_it():
    log, relu = [], nn.ReLU()
    with modelviz.intercept(logger(log, "outer")), modelviz.intercept(logger(log, "inner")):
        relu(torch.ones(1))
    with (
        modelviz.intercept(lambda next_fn, args, kwargs, context: context.orig_method(*args)),
        modelviz.intercept(logger(log, "skipped")),
    ):
        assert relu(-torch.ones(1)).item() == 0
    assert log == ["outer", "inner"]


def test_keywords_named_module_and_fn_under_vmap():
    model, log = net(lambda self, x, module, fn: fn(x) * module), []
    with modelviz.intercept(logger(log)):
        result = torch.vmap(lambda x: model(x, module=2, fn=torch.neg))(torch.ones(2))
    assert result.tolist() == [-2, -2] and log == [("Net", "forward")]


def test_own_thread_only_and_gone_after_an_error():
    log, before = [], dict(vars(nn.Module))
    with pytest.raises(KeyError), modelviz.intercept(logger(log)):
        thread = threading.Thread(target=nn.ReLU(), args=(torch.ones(1),))
        thread.start()
        thread.join()
        raise KeyError
    assert not log and dict(vars(nn.Module)) == before


def test_the_gradient_of_an_activation():
    model, kept = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 1)), {}

    def keep(next_fn, args, kwargs, context):
        kept[context.module] = next_fn(*args, **kwargs)
        return kept[context.module]

    with modelviz.intercept(keep):
        loss = model(torch.ones(4)).sum()
    assert torch.autograd.grad(loss, kept[model[0]])[0].equal(model[1].weight[0])


def test_a_trace_shows_what_an_interceptor_does():
    model = nn.ReLU()
    with modelviz.intercept(lambda next_fn, args, kwargs, context: next_fn(*args).exp()):
        assert titles(graph_of(model)) == ["relu", "exp"]
