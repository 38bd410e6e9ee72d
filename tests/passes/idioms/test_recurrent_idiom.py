"""LSTM and GRU cells."""

import pytest
from outlines import read
from torch_models import net, nn, torch
from twins import TOKENS, hk, in_both, jnp, mentions

STATE = "f32[2,5]"


def lstm(f, x, h, c, squash=None):
    i, forget, g, o = f.split(f.linear(x, 20) + f.linear(h, 20), 4)
    c = f.sigmoid(forget) * c + f.sigmoid(i) * (squash or f.tanh)(g)
    return f.sigmoid(o) * f.tanh(c), c


def gru(f, x, h, has_reset=True):
    z, r = f.split(f.sigmoid(f.linear(x, 10) + f.linear(h, 10)), 2)
    fresh = f.tanh(f.linear(x, 5) + f.linear(r * h if has_reset else h, 5))
    return (1 - z) * h + z * fresh


def test_written_out():
    assert in_both(lstm, "f32[2,3]", STATE, STATE) == ["LSTM cell, 5"]
    assert in_both(gru, "f32[2,3]", STATE) == ["GRU cell, 5"]


def test_other_gated_cells_are_left_alone():
    assert not mentions(
        in_both(lambda f, *a: lstm(f, *a, f.relu), "f32[2,3]", STATE, STATE), "cell"
    )
    assert not mentions(in_both(lambda f, *a: gru(f, *a, False), "f32[2,3]", STATE), "cell")


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_the_cells_of_the_libraries(name):
    linen, nnx = map(pytest.importorskip, ("flax.linen", "flax.nnx"))

    def unrolled(x):
        cell = getattr(hk, name)(5)
        return hk.dynamic_unroll(cell, x, cell.initial_state(6))[0]

    models = [
        linen.RNN(getattr(linen, f"{name}Cell")(5)),
        nnx.RNN(getattr(nnx, f"{name}Cell")(8, 5, rngs=nnx.Rngs(0))),
        hk.transform(unrolled),
    ]
    for model in models:
        assert read(model, TOKENS) == [f"{name} cell, 5"]
    assert read(getattr(nn, f"{name}Cell")(8, 5), "f32[2,8]") == [f"{name} cell, 5"]


def test_a_fused_layer():
    assert read(nn.LSTM(8, 5, 2, bidirectional=True), TOKENS) == [
        "LSTM, 5, 2 layers, bidirectional"
    ]


@pytest.mark.parametrize("is_sorted", [True, False])
def test_packing_is_a_word_of_the_layer(is_sorted):
    rnn = nn.utils.rnn

    def forward(self, x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=is_sorted)
        return rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]

    assert read(net(forward, lstm=nn.LSTM(8, 5)), TOKENS, "i64[2]") == ["LSTM, 5, packed"]


def test_a_cell_whose_gates_are_a_convolution():
    def forward(self, x, h, c):
        i, forget, g, o = self.gates(torch.cat([x, h], 1)).chunk(4, 1)
        c = forget.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    model = net(forward, gates=nn.Conv2d(7, 20, 3, padding=1))
    found = read(model, "f32[1,2,6,6]", "f32[1,5,6,6]", "f32[1,5,6,6]")
    assert found[-1] == "ConvLSTM cell, 3×3, 5"


def test_a_reordering_of_features_is_no_part_of_a_packed_layer():
    rnn = nn.utils.rnn

    def forward(self, x, lengths, order):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True)
        return rnn.pad_packed_sequence(self.gru(packed)[0])[0].index_select(2, order)

    found = read(net(forward, gru=nn.GRU(8, 5)), TOKENS, "i64[2]", "i64[5]")
    assert found == ["GRU, 5, packed", "gather"]


def test_gates_of_unlike_kernels_keep_their_boxes():
    def forward(self, x, h, c):
        i, forget, g, o = (self.given(x) + self.own(h)).chunk(4, 1)
        return o.sigmoid() * (forget.sigmoid() * c + i.sigmoid() * g.tanh()).tanh()

    def found(kernel):
        own = nn.Conv2d(5, 20, kernel, padding="same")
        model = net(forward, given=nn.Conv2d(5, 20, 3, padding=1), own=own)
        return read(model, *["f32[1,5,6,6]"] * 3)

    assert mentions(found(3), "ConvLSTM") and not mentions(found(5), "ConvLSTM")


@pytest.mark.parametrize("resets", [True, False])
def test_a_state_that_is_reset_where_an_episode_ends(resets):
    def agent(x, done):
        cell = hk.LSTM(4)
        core = hk.ResetCore(cell) if resets else cell
        given = (x, done) if resets else jnp.where(done[..., None], 0, x)
        return hk.dynamic_unroll(core, given, cell.initial_state(2))[0]

    found = read(agent, "f32[5,2,8]", "bool[5,2]")
    assert bool(mentions(found, "state reset by a flag")) == resets != ("where" in found)


@pytest.mark.parametrize("flags", ["bool[5,2]", "bool[5,2,4]"])
def test_teacher_forcing_and_a_mask_on_units_are_no_reset(flags):
    def decoder(x, given):
        cell = hk.GRU(4)

        def step(inputs, state):
            x, flag = inputs
            if flag.ndim == 1:
                return cell(jnp.where(flag[:, None], x, state), state)
            return cell(x, jnp.where(flag, state, 0))

        return hk.dynamic_unroll(step, (x, given), jnp.zeros((2, 4)))[0]

    assert not mentions(read(decoder, "f32[5,2,4]", flags), "reset")
