"""The panel of an attention: who shares it, and how its branches lie."""

import pytest
from drawn import labels
from families import F, draw, mlp, nn, torch
from geometry import crossings, lines_in, misdrawn
from truth import untruths

TOKENS = "f32[1,6,32]"


def attend(*given, **options):
    heads = (part.unflatten(-1, (4, 8)).transpose(1, 2) for part in given)
    return F.scaled_dot_product_attention(*heads, **options).transpose(1, 2).flatten(2)


class Attention(nn.Module):
    def __init__(self, is_causal=False):
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(32, 32) for _ in range(4))
        self.is_causal = is_causal

    def forward(self, x, memory):
        return self.out(attend(self.q(x), self.k(memory), self.v(memory), is_causal=self.is_causal))


class Block(nn.Module):
    def __init__(self, is_decoder):
        super().__init__()
        self.own, self.mlp = Attention(is_decoder), mlp(32)
        self.cross = Attention() if is_decoder else None

    def forward(self, x, memory):
        x = x + self.own(x, x)
        x = x + self.cross(x, memory) if self.cross else x
        return x + self.mlp(x)


class Tower(nn.ModuleList):
    def forward(self, x, memory=None):
        for block in self:
            x = block(x, memory)
        return x


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = (Tower(map(Block, [flag] * 3)) for flag in (False, True))

    def forward(self, source, target):
        return self.decoder(target, self.encoder(source))


def test_self_attention_shares_the_panel_of_cross_attention():
    diagram = draw(Translator(), TOKENS, "f32[1,5,32]")
    assert not [*untruths(diagram)]
    [panel] = (p for p in diagram._view.panels if p.content.title == "Attention")
    assert len(panel.content.uses) == 9
    assert panel.content.lines == ("in self-attention, both inputs are the same",)
    assert "attention\ncausal in decoder's own, 4 heads" in labels(diagram)


def test_the_line_from_the_encoder_crosses_no_residual():
    diagram = draw(Translator(), TOKENS, "f32[1,5,32]")
    assert not [*misdrawn(diagram)] and not crossings(diagram)


class Biased(Attention):
    def forward(self, x, memory, bias=None):
        return self.out(attend(self.q(x), self.k(memory), self.v(memory), attn_mask=bias))


class BiasedBlock(nn.Module):
    def __init__(self, is_decoder):
        super().__init__()
        self.own, self.mlp, self.cross = Biased(), mlp(32), Biased() if is_decoder else None

    def forward(self, x, memory, own=None, cross=None):
        x = x + self.own(x, x, own)
        x = x + self.cross(x, memory, cross) if self.cross else x
        return x + self.mlp(x)


class BiasedTranslator(nn.Module):
    def __init__(self, to_decoder):
        super().__init__()
        blocks = (map(BiasedBlock, [flag] * 3) for flag in (False, True))
        self.encoder, self.decoder = map(BiasedTower, blocks)
        self.to_decoder = to_decoder

    def forward(self, source, target, padding):
        memory = self.encoder(source, None, own=padding)
        return self.decoder(target, memory, **{self.to_decoder: padding})


class BiasedTower(nn.ModuleList):
    def forward(self, x, memory, **masks):
        for block in self:
            x = block(x, memory, **masks)
        return x


@pytest.mark.parametrize(
    ("to_decoder", "note"), [("own", "(only in own)"), ("cross", "(not in decoder's own)")]
)
@pytest.mark.parametrize("mask", ["bool[1,1,1,6]", "f32[1,1,1,6]"])
def test_attentions_with_a_mask_and_without_share_a_panel(to_decoder, note, mask):
    diagram = draw(BiasedTranslator(to_decoder), TOKENS, TOKENS, mask)
    assert not [*untruths(diagram), *misdrawn(diagram)]
    [panel] = (p for p in diagram._view.panels if p.content.title == "Biased")
    assert len(panel.content.uses) == 9
    assert [box.lines for box in panel.content.boxes() if box.lines and not box.uses] == [(note,)]


class Fused(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 32)
        self.q_norm, self.k_norm = nn.RMSNorm(32), nn.LayerNorm(32)

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        return self.out(attend(self.q_norm(q), self.k_norm(k), v))


class Parallel(nn.Module):
    def __init__(self, adds_in_turn):
        super().__init__()
        self.adds_in_turn = adds_in_turn
        self.norm, self.attn, self.mlp = nn.LayerNorm(32), Fused(), mlp(32)

    def forward(self, x):
        normed = self.norm(x)
        first, second = self.attn(normed), self.mlp(normed)
        return x + first + second if self.adds_in_turn else x + (first + second)


def parallel_blocks(adds_in_turn=True):
    diagram = draw(nn.Sequential(*(Parallel(adds_in_turn) for _ in range(4))), TOKENS)
    assert not [*untruths(diagram), *misdrawn(diagram)]
    return diagram, {box.id: box.title for box in diagram._view.boxes()}


def test_q_k_and_v_leave_one_layer_straight_down_and_in_that_order():
    diagram, titles = parallel_blocks()
    lines = [(k, way) for k, way in lines_in(diagram._figure.scene) if titles[k.source] == "qkv"]
    assert all(len(way) == 2 for _, way in lines)
    lines.sort(key=lambda line: line[1][0])
    assert [titles[link.target] for link, _ in lines] == ["RMSNorm", "LayerNorm", "attention"]


@pytest.mark.parametrize("adds_in_turn", [True, False])
def test_the_second_branch_of_a_parallel_block_keeps_clear_of_the_residual(adds_in_turn):
    diagram, titles = parallel_blocks(adds_in_turn)
    ways = {titles[link.source]: way for link, way in lines_in(diagram._figure.scene)}
    assert len(ways["attn"]) == 2 and ways["mlp"][0][0] > ways["attn"][0][0]
    assert not crossings(diagram)


class Placed(Attention):
    def __init__(self, is_turned):
        super().__init__()
        self.is_turned = is_turned

    def forward(self, x):
        q = self.q(x).view(1, 6, 4, 8).transpose(1, 2)
        k = self.k(x).view(1, 6, 4, 8).transpose(1, 2)
        v = self.v(x).view(1, 6, 4, 8).transpose(1, 2)
        if self.is_turned:
            angles = torch.arange(6.0)[:, None] * torch.ones(8)
            q = q * angles.cos() + torch.cat([-q[..., 4:], q[..., :4]], -1) * angles.sin()
            k = k * angles.cos() + torch.cat([-k[..., 4:], k[..., :4]], -1) * angles.sin()
        return self.out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


def test_layers_without_positions_share_the_panel_of_the_others():
    class Layer(nn.Module):
        def __init__(self, is_turned):
            super().__init__()
            self.attn, self.mlp = Placed(is_turned), mlp(32)

        def forward(self, x):
            return (x := x + self.attn(x)) + self.mlp(x)

    diagram = draw(nn.Sequential(*(Layer(i % 4 < 3) for i in range(8))), TOKENS)
    said = "\n".join(labels(diagram))
    assert said.count("Placed") == 1 and not [*untruths(diagram)]
    assert "all but every fourth layer: rotary" in said and "without" not in said


def test_a_self_attention_of_two_inputs_is_not_said_to_have_one():
    class Three(Attention):
        def forward(self, q, k, v):
            return self.out(attend(self.q(q), self.k(k), self.v(v)))

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.own, self.cross, self.mlp = Three(), Three(), mlp(32)

        def forward(self, x, memory):
            x = x + self.own(placed := x.sin(), placed, x)
            x = x + self.cross(x.sin(), memory.sin(), memory)
            return x + self.mlp(x)

    diagram = draw(Tower(Layer() for _ in range(3)), TOKENS, "f32[1,5,32]")
    said = "\n".join(labels(diagram))
    assert said.count("attention\n4 heads") == 2 and "the same" not in said


def test_a_port_that_is_a_bias_in_some_uses_is_not_called_a_mask():
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(Biased() for _ in range(6))
            self.table = nn.Linear(32, 6)

        def forward(self, x, keep):
            given = keep, self.table(x)
            for number, layer in enumerate(self.layers):
                x = x + layer(x, x, given[number > 2])
            return x

    diagram = draw(Mixed(), TOKENS, "bool[6,6]")
    said = [label.partition("\n")[0] for label in labels(diagram)]
    assert "mask or bias" in said and "mask" not in said
