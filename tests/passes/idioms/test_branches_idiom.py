"""Branches that no module holds, in a long row of layers."""

from families import conv, draw, nn, torch
from torch_models import net


def inception(stem, has_leak=False):
    def forward(self, x):
        x = self.stem(x)
        parts = [self.a(x), self.c(self.b(x)), self.d(x)]
        y = self.head(torch.cat(parts, 1))
        return y + parts[0] if has_leak else y

    def flat(self, x):
        for layer in self.layers:
            x = layer(x)
        return forward(self, x)

    layers = nn.ModuleList(conv(8 + n, 9 + n, 1 + 2 * (n % 2)) for n in range(stem))
    members = {"stem": conv(8 + stem, 8), "head": conv(24, 8)} | {k: conv(8, 8) for k in "abcd"}
    diagram = draw(net(flat, layers=layers, **members), "f32[1,8,16,16]")
    return [
        b.idiom.facts[0].value
        for b in diagram._outline.root.walk()
        if b.idiom and b.idiom.name == "branches"
    ]


def test_they_are_one_block_in_a_long_model_only():
    assert inception(16) == [3] and not inception(2)


def test_a_branch_that_leads_elsewhere_too_keeps_them_apart():
    assert not inception(16, has_leak=True)
