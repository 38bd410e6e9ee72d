"""What modelviz relies on in PyTorch without a promise that it will stay."""

import subprocess
import sys

from torch_models import nn, torch

from modelviz.capture.torch import versions
from modelviz.capture.torch.execution.backends import Fake
from modelviz.capture.torch.ops.kernels import kernel_of
from modelviz.capture.torch.recording.autograd_origins import Origins
from modelviz.capture.torch.tensors import plainly, unobserved
from modelviz.capture.torch.user_objects.registry import is_compiled


def test_a_schema_tells_what_a_kernel_writes():
    aten = torch.ops.aten
    kernels = [aten.add.Tensor, aten.add_.Tensor, aten.add.out, aten.view.default]
    facts = [(kernel.pure, kernel.targets) for kernel in map(kernel_of, kernels)]
    assert facts == [(True, ()), (False, ("self",)), (False, ("out",)), (False, ())]


def test_a_mode_does_not_see_what_is_unobserved():
    seen, x = [], torch.ones(2)

    class Watching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return func(*args, **(kwargs or {}))

    with Watching():
        with unobserved():
            x.sin()
        x.cos()
    assert seen == ["cos"]


def test_what_runs_plainly_has_no_mode_autocast_or_vmap():
    from torch.utils.flop_counter import FlopCounterMode

    def square(row):
        with plainly():
            whole = versions.unwrapped(row)
            seen.append((whole @ whole).dtype)
        return row

    seen = []
    with FlopCounterMode(display=False) as counter, torch.autocast("cpu"):
        torch.vmap(square)(torch.ones(2, 2))
    assert (seen, counter.get_total_flops()) == ([torch.float32], 0)


def test_a_module_reads_its_tensors_from_two_tables():
    norm, weight, mean = nn.BatchNorm1d(2), nn.Parameter(torch.ones(2)), torch.ones(2)
    norm._parameters["weight"], norm._buffers["running_mean"] = weight, mean
    assert norm.weight is weight and norm.running_mean is mean


def test_fake_tensors_claim_the_cpu_and_take_no_memory():
    with Fake().entered():
        huge = torch.empty(1 << 20, 1 << 20)
    assert (huge.device.type, huge.untyped_storage().device.type) == ("cpu", "meta")


def test_a_compiled_module_is_known_by_its_class():
    layer = nn.Linear(2, 2)
    compiled = torch.compile(layer, backend="eager")
    assert is_compiled(compiled) and not is_compiled(layer)
    assert list(compiled.children()) == [layer]


def test_watching_kernels_does_not_import_the_compiler():
    script = """
import sys, torch
from modelviz.capture.torch import versions
from modelviz.capture.torch.recording.op_log import OpLog
from modelviz.capture.torch import versions
from modelviz.capture.torch.recording.op_observer import observing
from modelviz.capture.torch import versions
from modelviz.capture.torch.execution.backends import Real

with observing(log := OpLog(Real(1000))):
    torch.ones(2).view(1, 2)
print([event.title for event in log.events], "torch._dynamo" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "['ones', 'view'] False\n", done.stderr


def test_autograd_numbers_its_nodes_as_it_makes_them():
    x, origins = torch.ones(2, requires_grad=True), Origins()
    first = x.sin()
    origins.mark("scope", "sin", 1)
    second = first.cos()
    origins.mark("scope", "cos", 2)
    assert [origins.of(y.grad_fn).event for y in (first, second)] == ["sin", "cos"]
    assert origins.of(first.grad_fn.next_functions[0][0]) is None


def test_a_schema_tells_which_kernels_only_give_views():
    aten = torch.ops.aten
    views = [aten.view.default, aten._unsafe_view.default, aten.split.Tensor]
    others = [aten.add.Tensor, aten.add_.Tensor, aten.add.out, aten.t_.default, aten.ones.default]
    assert [kernel for kernel in views + others if kernel_of(kernel).is_view] == views
