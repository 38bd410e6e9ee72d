"""A detector goes down, up and down again, with every skip level."""

from drawn import fits_page, words
from families import FAMILIES, F, conv, draw, nn, torch
from geometry import crossings, misdrawn
from torch_models import net
from truth import untruths

from modelviz.layout.arrangements.pyramid import as_pyramid
from modelviz.layout.flow import Flow


def detector():
    def forward(self, x):
        c3 = self.c3(x)
        c4 = self.c4(c3)
        t5 = self.lat5(self.c5(c4))
        t4 = self.lat4(self.td4(torch.cat([F.interpolate(t5, scale_factor=2), c4], 1)))
        p3 = self.td3(torch.cat([F.interpolate(t4, scale_factor=2), c3], 1))
        p4 = self.bu4(torch.cat([self.down3(p3), t4], 1))
        p5 = self.bu5(torch.cat([self.down4(p4), t5], 1))
        return [head(level) for head, level in zip(self.heads, (p3, p4, p5), strict=True)]

    layers = {name: conv(8, 8, stride=2) for name in ("c3", "c4", "c5", "down3", "down4")}
    layers |= {name: conv(8, 8, 1) for name in ("lat5", "lat4")}
    layers |= {name: conv(16, 8) for name in ("td4", "td3", "bu4", "bu5")}
    heads = nn.ModuleList(nn.Conv2d(8, 5, 1) for _ in range(3))
    return draw(net(forward, heads=heads, **layers), "f32[1,8,64,64]")


def test_its_skips_are_level_and_no_lines_cross():
    diagram = detector()
    flow = Flow(diagram._view.panels[0])
    [arrangement] = as_pyramid(flow)
    rows = {name: row for column in arrangement.columns for name, row in column.rows.items()}
    skips = [k for k in flow.forward if flow.boxes[k.target].title == "concat"]
    assert sum(rows[link.source] == rows[link.target] for link in skips) == 4
    assert fits_page(diagram) and "upsample" in words(diagram)
    assert not [*untruths(diagram), *misdrawn(diagram)] and not crossings(diagram)


def test_it_holds_on_other_pages():
    for page in ("column", "slide"):
        diagram = detector().view(page=page)
        assert fits_page(diagram) and not [*untruths(diagram), *misdrawn(diagram)]


def test_a_plain_u_is_none():
    assert not [*as_pyramid(Flow(FAMILIES["u"]()._view.panels[0]))]
