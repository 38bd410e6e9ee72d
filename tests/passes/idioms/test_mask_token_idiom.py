"""A learned token in the place of the masked ones."""

import pytest
from drawn import words
from families import draw, nn, torch
from torch_models import net


@pytest.mark.parametrize(("whole", "is_found"), [(1, True), (2, False)])
def test_the_token_takes_the_place_of_what_is_masked(whole, is_found):
    def forward(self, x, hidden):
        mask = hidden[..., None].float()
        return self.embed(x) * (whole - mask) + self.token * mask

    model = net(forward, embed=nn.Linear(4, 8), token=nn.Parameter(torch.zeros(1, 1, 8)))
    shown = words(draw(model, "f32[2,6,4]", "bool[2,6]"))
    assert ("mask token" in shown) == is_found and "learned scale" not in shown


@pytest.mark.parametrize("share", ["f32[6,1]", "f32[]"])
def test_a_blend_by_a_float_has_no_mask(share):
    def forward(self, x, alpha):
        y = self.embed(x) if alpha.dim() else self.embed(x).sum()
        return y * (1 - alpha) + self.back * alpha

    back = nn.Parameter(torch.zeros([8] * (share != "f32[]")))
    assert "mask" not in words(
        draw(net(forward, embed=nn.Linear(4, 8), back=back), "f32[6,4]", share)
    )
