"""Convolutions on parts of the channels."""

from drawn import labels
from families import draw, nn, torch
from torch_models import net
from truth import untruths


def mixed(kernels, groups=1, axis=1, parts=lambda x: x.chunk(2, 1)):
    def forward(self, x):
        pairs = zip(self.convs, parts(self.stem(x)), strict=True)
        return torch.cat([conv(part) for conv, part in pairs], axis)

    convs = nn.ModuleList(nn.Conv2d(4, 4, k, padding=k // 2, groups=groups) for k in kernels)
    diagram = draw(net(forward, stem=nn.Conv2d(3, 8, 1), convs=convs), "f32[1,3,10,10]")
    assert not [*untruths(diagram)]
    return " ".join(labels(diagram))


def test_the_parts_are_one_layer():
    assert "Conv 3×3 | 5×5, 8, depthwise" in mixed((3, 5), groups=4)
    assert "Conv 3×3, 8, 2 groups" in mixed((3, 3))


def test_parts_of_another_kind_stay_apart():
    assert "concat" in mixed((3, 5), axis=2) and "concat" in mixed((3, 3), axis=0)
    assert "concat" in mixed((3, 3), parts=lambda x: (x[:, :4], x[:, 2:6]))
    assert "concat" in mixed((3, 3), parts=lambda x: x[:, :4].chunk(2, 2))
    assert "concat" in mixed((3, 3), parts=lambda x: x.chunk(2, 1)[::-1])
    assert "concat" in mixed((3, 5), parts=lambda x: [x.chunk(2, 1)[0]] * 2)
