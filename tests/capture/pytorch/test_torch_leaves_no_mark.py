"""Whatever a call can reach is as it was afterwards, or the trace refuses before it starts."""

import collections
import copy
import functools
import random

import numpy as np
import pytest
from graphs import flows
from older import needs
from torch_models import graph_of, net, nn, torch

from modelviz import ModelvizError

STEPS = 0


class Meter:
    __slots__ = ("total",)

    def __init__(self):
        self.total = 0


class Trainer:
    made = 0

    def __init__(self):
        self.model, self.meter, self.counts = nn.Linear(4, 4), Meter(), np.zeros(2)
        optimizer = torch.optim.Adam(self.model.parameters(), lr=1.0)
        halving = [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5) for _ in "ab"]
        self.parts = {"scheduler": torch.optim.lr_scheduler.ChainedScheduler(halving)}
        self.scaler = torch.amp.GradScaler("cpu")
        self.rngs = random.Random(0), np.random.default_rng(0), np.random.RandomState(0)
        self.recent = collections.deque([1, 2], maxlen=2)

    def step(self, x):
        scheduler = self.parts["scheduler"]
        loss = self.model(x).sum() * sum(rng.random() for rng in self.rngs)
        self.scaler.scale(loss).backward()
        self.scaler.step(scheduler.optimizer)
        self.scaler.update()
        scheduler.step()
        self.count()
        return loss

    def count(self):
        global STEPS
        STEPS += 1
        Trainer.made += 1
        self.meter.total += 1
        self.counts[0] += 1
        self.recent.append(3)

    def state(self):
        scheduler = self.parts["scheduler"]
        parts = scheduler, scheduler.optimizer, self.scaler, self.model
        draws = [copy.deepcopy(rng).random() for rng in self.rngs]
        counters = STEPS, self.made, self.meter.total, self.counts, self.recent
        return repr(([part.state_dict() for part in parts], draws, counters))


@pytest.mark.parametrize("steps_before", [0, 2])
def test_a_trainer(steps_before):
    trainer = Trainer()
    for _ in range(steps_before):
        trainer.step(torch.ones(3, 4))
    before = trainer.state()
    assert flows(graph_of(trainer.step), "x", "output")
    assert trainer.state() == before
    trainer.step(torch.ones(3, 4))
    assert trainer.state() != before


def test_variables_caches_and_modes():
    last, losses = None, []

    @functools.cache
    def ramp(size):
        return torch.arange(size)

    def model(x):
        nonlocal last
        last = x + ramp(4)
        losses.append("one")
        torch.set_grad_enabled(False)
        return last

    graph_of(model)
    assert (last, losses, torch.is_grad_enabled()) == (None, [], True)
    assert ramp(4).tolist() == [0, 1, 2, 3]


def test_an_iterator_is_refused_untouched():
    batches = iter([torch.ones(3, 4)])
    with pytest.raises(ModelvizError, match="iterator 'batches'"):
        graph_of(lambda x: torch.add(x, next(batches)))
    assert len(list(batches)) == 1


def test_an_iterator_in_a_container_is_refused_untouched():
    loaders = {"train": iter([torch.ones(3, 4)])}
    with pytest.raises(ModelvizError, match="iterator 'loaders'"):
        graph_of(lambda x: torch.add(x, next(loaders["train"])))
    assert len(list(loaders["train"])) == 1


def test_order_bytes_and_new_class_attributes_are_put_back():
    class Tables:
        pass

    layer, flags, losses = nn.Linear(4, 4), bytearray(b"a"), []
    note = losses.append

    def step(x):
        nn.utils.parametrizations.weight_norm(layer)  # It registers the weight anew, as the last.
        Tables.latest = layer(x)
        flags.append(0)
        note(1)
        return Tables.latest

    graph_of(step)
    assert [name for name, _ in layer.named_parameters()] == ["weight", "bias"]
    assert (hasattr(Tables, "latest"), flags, losses) == (False, b"a", [])


@pytest.fixture
def mesh():
    """Rank 0 of two, in a process group that communicates with nothing."""
    import torch.distributed as dist
    import torch.testing._internal.distributed.fake_pg

    dist.init_process_group("fake", store=dist.HashStore(), rank=0, world_size=2)
    yield torch.distributed.device_mesh.init_device_mesh("cpu", (2,))
    dist.destroy_process_group()


def fully_sharded(model, mesh):
    from torch.distributed.fsdp import fully_shard

    fully_shard(model.up, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def tensor_parallel(model, mesh):
    from torch.distributed.tensor import parallel

    plan = {"up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel()}
    return parallel.parallelize_module(model, mesh, plan)


def replicated(model, mesh):
    return nn.parallel.DistributedDataParallel(model, init_sync=False)


@needs("torch", "2.6")
@pytest.mark.parametrize("needs_values", [False, True])
@pytest.mark.parametrize("distribute", [fully_sharded, tensor_parallel, replicated])
def test_a_distributed_model_is_drawn_whole_and_still_runs(mesh, distribute, needs_values):
    def forward(self, x):
        return self.down(self.up(-x if needs_values and x.sum() < 0 else x))

    model = distribute(net(forward, up=nn.Linear(4, 8), down=nn.Linear(8, 2)), mesh)
    for _ in range(2):
        graph = graph_of(model)
        assert graph.params == 58 and flows(graph, "up", "output")
        assert [n.outputs[0].shape for n in graph.all_nodes() if n.flops] == [(3, 8), (3, 2)]
        with torch.no_grad():
            assert model(torch.ones(3, 4)).shape == (3, 2)


def test_a_trainer_that_holds_an_open_file(tmp_path):
    trainer = Trainer()
    with open(tmp_path / "log", "w") as trainer.file:
        before = trainer.state()
        graph_of(trainer.step)
    assert trainer.state() == before


def test_a_generator_that_is_seeded_anew():
    generator = torch.Generator().manual_seed(1)
    graph_of(lambda x: x + torch.randn(4, generator=generator.manual_seed(2)))
    assert generator.initial_seed() == 1


def test_a_hook_does_not_keep_a_stand_in():
    model, features = nn.Linear(4, 2), {}
    model.register_forward_hook(lambda module, args, result: features.update(last=result))
    real = model(torch.ones(3, 4))
    graph_of(model)
    assert features["last"] is real


@pytest.mark.parametrize("base", [dict, collections.OrderedDict])
def test_a_dict_that_makes_its_values_keeps_what_it_makes_them_of(base):
    class Maker(base):
        def __getitem__(self, key):
            return super().__getitem__(key)()

    table = Maker(relu=nn.ReLU, gelu=nn.GELU)

    def forward(self, x):
        table["tanh"] = table.pop("gelu")
        return table["relu"](x)

    graph_of(net(forward))
    assert [*dict.items(table)] == [("relu", nn.ReLU), ("gelu", nn.GELU)]


def test_the_slots_of_a_dict_are_put_back_with_its_entries():
    class Listing(dict):
        __slots__ = ("names",)

        def __setitem__(self, key, value):
            self.names.append(key)
            super().__setitem__(key, value)

    table = Listing()
    table.names = []
    graph_of(net(lambda self, x: table.__setitem__("seen", 1) or x + 1))
    assert (table, table.names) == ({}, [])
