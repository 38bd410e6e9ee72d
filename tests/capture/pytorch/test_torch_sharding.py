"""DTensors and collectives, as rank 0 of eight in a process group that talks to nothing."""

import pytest
from drawn import words
from older import needs
from torch_models import net, nn, torch

import modelviz
from modelviz.analysis.peak_memory import peak_memory
from modelviz.ir.graph import Sharding
from modelviz.ir.traverse import predecessors, reach

pytestmark = needs("torch", "2.6")
dist, X = torch.distributed, torch.ones(8, 16)


@pytest.fixture(scope="module")
def mesh():
    import torch.testing._internal.distributed.fake_pg

    dist.init_process_group("fake", store=dist.HashStore(), rank=0, world_size=8)
    yield torch.distributed.device_mesh.init_device_mesh("cpu", (2, 4), mesh_dim_names=("dp", "tp"))
    dist.destroy_process_group()


def test_placements_and_bytes_are_those_of_the_dtensors(mesh):
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import parallel

    model = nn.Sequential(nn.Linear(16, 32), nn.Linear(32, 16), nn.Linear(16, 3))
    plan = {"0": parallel.ColwiseParallel(), "1": parallel.RowwiseParallel()}
    fully_shard(parallel.parallelize_module(model, mesh["tp"], plan), mesh=mesh["dp"])
    diagram = modelviz.trace(model, X)
    found = {n.title: n.sharding for n in diagram.graph.all_nodes() if n.weights}
    local = {name: tuple(p.to_local().shape) for name, p in model.named_parameters()}
    assert {name: sharding.shard.shape for name, sharding in found.items()} == local
    assert found["0.weight"].placement == "Shard(0) over dp, Shard(0) over tp"
    assert found["1.weight"].placement == "Shard(0) over dp, Shard(1) over tp"
    assert found["1.bias"].placement == "Shard(0) over dp"
    held = sum(p.to_local().nbytes for p in model.parameters())
    assert diagram.summary().total["device_bytes"] == held
    assert "mesh dp = 2, tp = 4" in words(diagram)


def test_the_peak_has_one_ranks_part_of_weights_gradients_and_state(mesh):
    from torch.distributed.fsdp import fully_shard

    model = fully_shard(nn.Linear(16, 64, bias=False), mesh=mesh["tp"])
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)

    def step(x):
        model(x).sum().backward()
        optimizer.step()

    memory = peak_memory(modelviz.trace(step, X).graph)
    assert memory.weights == memory.gradients == memory.optimizer_state == 4 * 16 * 64 // 4
    with pytest.raises(modelviz.ModelvizError, match="before fully_shard"):
        modelviz.probe(model, X)


def in_place(x, group):
    dist.all_reduce(x, group=group, async_op=True).wait()
    return x


def into_list(x, group):
    dist.all_gather(parts := [torch.empty_like(x) for _ in range(4)], x, group=group)
    return parts[3]


def into_views(x, group):
    dist.all_gather([*(whole := x.new_empty(32, 16)).chunk(4)], x, group=group)
    return whole[24:]


def scattered(x, group):
    dist.reduce_scatter(part := x.new_empty(2, 16), [*x.chunk(4)], group=group)
    return part


def exchanged(x, group):
    dist.all_to_all_single(other := torch.empty_like(x), x, group=group)
    return other


def functional(x, group):
    from torch.distributed import _functional_collectives

    return _functional_collectives.all_reduce(x, "sum", group)


KINDS = {in_place: "all-reduce", into_list: "all-gather", into_views: "all-gather"}
KINDS |= {scattered: "reduce-scatter", exchanged: "all-to-all", functional: "all-reduce"}


@pytest.mark.parametrize("needs_values", [False, True])
@pytest.mark.parametrize("exchange", KINDS)
def test_a_collective_lies_on_the_way_of_the_data(mesh, exchange, needs_values):
    def forward(self, x):
        x = -x if needs_values and x.sum() < 0 else x
        return self.down(exchange(self.up(x), mesh.get_group("tp")))

    diagram = modelviz.trace(net(forward, up=nn.Linear(16, 16), down=nn.Linear(16, 2)), X)
    graph = diagram.graph
    [op] = (node for node in graph.all_nodes() if node.collective)
    assert (op.collective, op.sharding, op.flops) == (KINDS[exchange], Sharding({"tp": 4}), 0)
    up, down = sorted((node for node in graph.all_nodes() if node.flops), key=lambda n: n.order)
    before = predecessors(graph.all_edges())
    assert up.id in reach([op.id], before) and op.id in reach([down.id], before)
    assert f"{KINDS[exchange]} over tp" in words(diagram)


def test_what_other_processes_would_add_is_not_waited_for(mesh):
    from torch.utils._python_dispatch import TorchDispatchMode

    devices = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.namespace == "c10d":
                devices.append(args[0][0].device.type)
            return func(*args, **(kwargs or {}))

    def model(x):
        return x * in_place(torch.ones(1), None).item()

    with Watch():
        assert "real values" in modelviz.trace(model, X).graph.remark
    assert devices[-1] == "meta"


def test_other_reductions_and_groups_are_other_computations(mesh):
    def traced(op, group):
        return modelviz.trace(lambda x: (dist.all_reduce(y := x * 2, op, group), y)[1], X)

    usual = traced(dist.ReduceOp.SUM, mesh.get_group("tp"))
    largest, everywhere = (
        traced(dist.ReduceOp.MAX, mesh.get_group("tp")),
        traced(dist.ReduceOp.SUM, None),
    )
    assert modelviz.diff(usual, largest).changes and modelviz.diff(usual, everywhere).changes
    assert "all-reduce over tp, max" in words(largest)
    assert "all-reduce over 8 devices" in words(everywhere)
