"""What the PyTorch tests share. Importing it skips a test file where PyTorch is missing."""

import pytest

import modelviz

torch = pytest.importorskip("torch")
nn = torch.nn
X = modelviz.spec("f32[3,4]")


def net(forward, **members):
    """A module with these attributes; a name that is given None is a 4-to-4 linear layer."""
    module = type("Net", (nn.Module,), {"forward": forward})()
    for name, member in members.items():
        setattr(module, name, nn.Linear(4, 4) if member is None else member)
    return module


def graph_of(model, *args, **kwargs):
    return modelviz.trace(model, *(args or (() if kwargs else (X,))), **kwargs).graph


def node(graph, title):
    (found,) = (n for n in graph.all_nodes() if n.title == title)
    return found


def feeders(graph, target):
    """The titles of a node's sources, in operand order."""
    titles = {n.id: n.title for n in graph.all_nodes()}
    return [titles[edge.source] for edge in graph.all_edges() if edge.target == target.id]
