"""Recurrences that are computed chunk by chunk."""

import pytest
from twins import TOKENS, in_torch, mentions, torch


def chunk(f, x, solves=False, decays=True):
    q, k, v = f.split(f.linear(x, 24), 3)
    rate = f.softplus(f.linear(x, 1) + f.weight(1))
    total = (rate * (-f.weight(1).exp() if decays else f.weight(1))).cumsum(1)
    decay = (total - total.mT).exp().tril()
    if solves:
        v = torch.linalg.solve_triangular(k @ k.mT * decay, v, upper=False, unitriangular=True)
    state = (k * (total[:, -1:] - total).exp()).mT @ v
    mixed = (q @ k.mT * decay) @ v + (q * total.exp()) @ state
    return f.linear(mixed * f.silu(f.linear(x, 8)), 8)


@pytest.mark.parametrize(
    ("solves", "name"), [(False, "selective scan"), (True, "gated delta rule")]
)
def test_it_is_one_box_beside_its_gate(solves, name):
    found = in_torch(lambda f, x: chunk(f, x, solves), TOKENS)
    assert [box for box in found if not box.startswith("Linear")] == [name, "SiLU", "mul"]


def test_a_running_sum_of_anything_else_is_none():
    found = in_torch(lambda f, x: chunk(f, x, decays=False), TOKENS)
    assert not mentions(found, "scan") and not mentions(found, "delta")


def test_the_transmittance_along_a_ray_is_none():
    def render(f, x):
        density = f.softplus(f.linear(x, 1)) * f.weight(1).exp()
        weights = (-density.cumsum(1)).exp() * density
        return (weights * f.linear(x, 3)).sum(1), (weights * x).sum(1), weights.sum(1)

    assert not mentions(in_torch(render, TOKENS), "scan")
