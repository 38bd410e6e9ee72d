"""Mixtures of experts."""

import pytest
from drawn import exact_folds, folds, words
from geometry import misdrawn
from outlines import assert_true_to, boxes
from torch_models import net, nn, torch
from twins import in_both, in_jax, in_torch, jnp, mentions

import modelviz
from modelviz.render.objects import objects_of

ROWS = "f32[32,8]"


def mixture(f, x):
    weights, chosen = f.top_k(f.softmax(f.linear(x, 4), -1), 2)
    hidden = f.gelu(f.einsum("td,edf->tef", x, f.weight(4, 8, 16)))
    results = f.einsum("tef,efd->ted", hidden, f.weight(4, 16, 8))
    shares = (f.one_hot(chosen, 4) * weights[..., None]).sum(1)
    return f.einsum("ted,te->td", results, shares)


def in_a_loop(self, x):
    weights, chosen = self.gate(x).softmax(-1).topk(2)
    total = torch.zeros_like(x)
    for number, expert in enumerate(self.experts):
        rows, places = torch.where(chosen == number)
        total.index_add_(0, rows, expert(x[rows]) * weights[rows, places, None])
    return total


BOXES = [
    "mixture of experts, top 2 of 4:",
    "router, top 2 of 4",
    "MLP, ×4, width 16, GELU · weighted sum",
]


def test_stacked_weights():
    assert in_both(mixture, ROWS) == BOXES


def test_each_token_gathers_the_matrices_of_its_experts():
    def formula(f, x):
        weights, chosen = f.top_k(f.softmax(f.linear(x, 4), -1), 2)
        gate, up = (f.einsum("td,tedf->tef", x, f.weight(4, 8, 16)[chosen]) for _ in "ab")
        results = f.einsum("tef,tefd->ted", f.gelu(gate) * up, f.weight(4, 16, 8)[chosen])
        return f.einsum("ted,te->td", results, weights)

    assert in_both(formula, ROWS) == [*BOXES[:2], f"gated {BOXES[2]}"]


def dispatched(f, x, combine):
    """`combine` has the weight of each token in each of an expert's places."""
    given = jnp.einsum("td,tec->ecd", x, (combine > 0).astype(x.dtype))
    hidden = f.gelu(jnp.einsum("ecd,edf->ecf", given, f.weight(4, 8, 16)))
    return jnp.einsum(
        "ecd,tec->td", jnp.einsum("ecf,efd->ecd", hidden, f.weight(4, 16, 8)), combine
    )


def test_one_expert_for_each_token_within_a_capacity():
    def formula(f, x):
        scores = f.softmax(f.linear(x, 4), -1)
        chosen = f.one_hot(scores.argmax(-1), 4)
        places = f.one_hot((jnp.cumsum(chosen, 0) * chosen).astype(int) - 1, 12)
        return dispatched(f, x, scores.max(-1)[:, None, None] * places)

    assert in_jax(formula, ROWS)[:2] == ["mixture of experts, top 1 of 4:", "router, top 1 of 4"]


def test_the_greatest_of_places_in_a_buffer_is_no_pick():
    def formula(f, x):
        scores = f.softmax(f.linear(x, 4), -1)
        chosen = f.one_hot(f.top_k(scores, 2)[1].T.ravel(), 4).astype(int)
        places = (jnp.cumsum(chosen, 0) * chosen - 1).reshape(2, -1, 4).max(0)
        return dispatched(f, x, scores[..., None] * f.one_hot(places, 20))

    assert in_jax(formula, ROWS)[:2] == BOXES[:2]


def test_scores_that_are_masked_for_padding():
    def formula(f, x, ids):
        weights, chosen = f.top_k(f.softmax(f.linear(x, 4), -1) * (ids > 0)[:, None], 2)
        hidden = f.gelu(f.einsum("td,edf->tef", x, f.weight(4, 8, 16)))
        results = f.einsum("tef,efd->ted", hidden, f.weight(4, 16, 8))
        return f.einsum("ted,te->td", results, (f.one_hot(chosen, 4) * weights[..., None]).sum(1))

    assert in_both(formula, ROWS, "i32[32]") == BOXES


def test_a_loop_over_experts_and_its_active_parameters():
    torch.manual_seed(0)
    experts = [nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)) for _ in range(4)]
    model = net(in_a_loop, gate=nn.Linear(8, 4), experts=nn.ModuleList(experts))
    outline = assert_true_to(modelviz.trace(model, torch.randn(32, 8)).graph)
    assert boxes(outline) == BOXES
    facts = [fact for block in outline.walk() if block.idiom for fact in block.idiom.facts]
    one = sum(weight.numel() for weight in experts[0].parameters())
    assert [fact.value for fact in facts if fact.name == "active"] == [8 * 4 + 4 + 2 * one]


def test_the_experts_are_drawn_as_a_stack_of_cards():
    torch.manual_seed(0)
    experts = [nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)) for _ in range(4)]
    model = net(in_a_loop, gate=nn.Linear(8, 4), experts=nn.ModuleList(experts))
    diagram = modelviz.trace(model, torch.randn(32, 8))
    [stack] = (thing for thing in objects_of(*diagram._figure)[0] if thing.cards)
    assert len(stack.cards) == 2 and "×4" in " ".join(text.text for text in stack.label)
    assert not [*misdrawn(diagram)]


def test_a_shared_expert():
    found = in_both(lambda f, x: mixture(f, x) + f.linear(f.relu(f.linear(x, 16)), 8), ROWS)
    assert found[0] == "mixture of experts, top 2 of 4, shared expert:"


def test_the_best_classes_are_no_routing():
    found = in_both(lambda f, x: f.linear(f.top_k(f.linear(x, 4), 2)[0], 3), ROWS)
    assert found == ["Linear, 4", "top-k", "Linear, 3"]


def test_experts_that_all_run_and_are_summed_one_by_one():
    def formula(f, x):
        weights, chosen = f.top_k(f.softmax(f.linear(x, 4), -1), 2)
        shares = (f.one_hot(chosen, 4) * weights[..., None]).sum(1)
        results = (f.linear(f.gelu(f.linear(x, 16)), 8) for _ in range(4))
        return x + sum(shares[:, number, None] * y for number, y in enumerate(results))

    assert in_both(formula, ROWS) == [*BOXES, "add"]


def test_the_line_from_a_router_says_what_it_carries():
    experts = nn.ModuleList(
        nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)) for _ in range(4)
    )
    model = net(in_a_loop, gate=nn.Linear(8, 4), experts=experts)
    shapes = [box.shape for box in modelviz.trace(model, modelviz.spec(ROWS))._view.boxes()]
    assert shapes.count("routing weights") == 1 and "[32, 2]" not in shapes


def balanced(f, x, of_picks=True):
    scores = f.softmax(f.linear(x, 4), -1)
    weights, chosen = f.top_k(scores, 2)
    picks = f.one_hot(chosen, 4) * 1.0
    hidden = f.gelu(f.einsum("td,edf->tef", x, f.weight(4, 8, 16)))
    results = f.einsum("tef,efd->ted", hidden, f.weight(4, 16, 8))
    mixed = f.einsum("ted,te->td", results, (picks * weights[..., None]).sum(1))
    load = picks.mean((0, 1)) if of_picks else f.exp(scores).mean(0)
    return mixed, (load * scores.mean(0)).sum() * 4


def test_a_load_balancing_loss_is_one_box_in_its_mixture():
    found = in_torch(balanced, ROWS)
    assert found == [*BOXES, "load-balancing loss"]
    assert in_jax(balanced, ROWS) == found


def test_a_number_that_counts_no_picks_is_no_balancing_loss():
    assert not mentions(in_jax(lambda f, x: balanced(f, x, False), ROWS), "balancing")


def test_stacked_weights_with_no_router_are_not_one_wide_mlp():
    def formula(f, x):
        hidden = f.gelu(f.einsum("td,edf->tef", x, f.weight(4, 8, 16)))
        return f.einsum("tef,efd->ted", hidden, f.weight(4, 16, 8))

    found = in_both(formula, ROWS)
    assert (found[0], found[-1]) == ("MLP, ×4, width 16, GELU:", "Linear, 8, 4 groups")


def test_experts_that_get_their_tokens_from_an_einsum():
    def formula(f, x):
        weights, chosen = f.top_k(f.softmax(f.linear(x, 4), -1), 1)
        places = f.one_hot(chosen[:, 0], 4)[..., None] * f.ones((1, 1, 3))
        shares = f.einsum("tk,tec->tec", weights, places)
        hidden = f.einsum("ecd,edf->ecf", f.einsum("tec,td->ecd", places, x), f.weight(4, 8, 16))
        results = f.einsum("ecf,efd->ecd", f.gelu(hidden), f.weight(4, 16, 8))
        return f.einsum("tec,ecd->td", shares, results)

    assert in_jax(formula, ROWS)[:2] == ["mixture of experts, top 1 of 4:", "router, top 1 of 4"]


def test_layers_fold_however_many_tokens_each_expert_gets():
    def layer():
        experts = [nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)) for _ in range(4)]
        inner = net(in_a_loop, gate=nn.Linear(8, 4, False), experts=nn.ModuleList(experts))
        return net(lambda self, x: x + self.moe(x), moe=inner)

    torch.manual_seed(0)
    diagram = modelviz.trace(nn.Sequential(*(layer() for _ in range(4))), torch.randn(64, 8))
    assert "differs" not in words(diagram) and folds(diagram) == [4]


def test_a_layer_whose_experts_are_frozen_does_not_fold_with_the_others():
    def layer(is_frozen):
        experts = nn.ModuleList(
            nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)) for _ in range(4)
        )
        inner = net(
            in_a_loop, gate=nn.Linear(8, 4, False), experts=experts.requires_grad_(not is_frozen)
        )
        return net(lambda self, x: x + self.moe(x), moe=inner)

    torch.manual_seed(0)
    model = nn.Sequential(*(layer(place == 1) for place in range(3)))
    assert 3 not in exact_folds(modelviz.trace(model, torch.randn(64, 8)))


@pytest.mark.parametrize(("tokens", "first", "width"), [(16, (4, 8, 16), 16), (10, (8, 64), 64)])
def test_the_width_of_stacked_layers_is_that_of_one(tokens, first, width):
    def formula(f, x):
        hidden = f.gelu(f.einsum("td,edf->tef" if first[2:] else "td,df->tf", x, f.weight(*first)))
        return f.einsum(
            "tef,efd->ted" if first[2:] else "tf,efd->ted", hidden, f.weight(4, width, 8)
        )

    assert f"width {width}," in in_torch(formula, f"f32[{tokens},8]")[0]


def test_a_product_of_the_largest_values_and_the_mean_is_no_balancing_loss():
    def formula(f, x):
        h = f.softmax(f.linear(x, 4), -1)
        return f.top_k(h, 2)[0].mean(1) @ h.mean(1)

    assert not mentions(in_both(formula, ROWS), "balancing")


def _weighed(f, x, shares):
    hidden = f.gelu(f.einsum("td,edf->tef", x, f.weight(8, 8, 16)))
    return f.einsum("ted,te->td", f.einsum("tef,efd->ted", hidden, f.weight(8, 16, 8)), shares)


def test_the_best_two_that_score_a_group_are_not_the_experts_that_run():
    def by_groups(f, x):
        scores = f.sigmoid(f.linear(x, 8))
        group = f.top_k(scores.reshape(32, 1, 8), 2)[0].sum(-1)
        weights, chosen = f.top_k(scores * f.one_hot(f.top_k(group, 1)[1], 1).sum(1), 3)
        return _weighed(f, x, (f.one_hot(chosen, 8) * weights[..., None]).sum(1))

    assert in_both(by_groups, ROWS)[0] == "mixture of experts, top 3 of 8:"


def test_the_best_and_then_the_second_best_are_two_experts():
    def in_turn(f, x):
        scores = f.softmax(f.linear(x, 8), -1)
        best = f.one_hot(scores.argmax(-1), 8)
        second = f.one_hot((scores * (1 - best)).argmax(-1), 8)
        return _weighed(f, x, scores * (best + second))

    assert in_both(in_turn, ROWS)[0] == "mixture of experts, top 2 of 8:"


def test_experts_that_work_in_a_narrower_space():
    def forward(self, x):
        weights, chosen = self.gate(x).softmax(-1).topk(2)
        rows = self.down(x)[torch.arange(32).repeat_interleave(2)[chosen.flatten().argsort()]]
        hidden = torch.einsum("td,tdf->tf", rows, self.first[chosen.flatten()]).relu()
        results = torch.einsum("tf,tfd->td", hidden, self.second[chosen.flatten()])
        return self.up((results.view(32, 2, 2) * weights[..., None]).sum(1))

    layers = {"gate": nn.Linear(8, 4), "down": nn.Linear(8, 2), "up": nn.Linear(2, 8)}
    model = net(forward, **layers)
    model.first, model.second = (nn.Parameter(torch.zeros(4, *s)) for s in ((2, 16), (16, 2)))
    found = boxes(assert_true_to(modelviz.trace(model, modelviz.spec(ROWS)).graph))
    assert found[0] == "mixture of experts, top 2 of 4:" and found[-1] == "Linear, 8"
    assert sorted(found[1:3]) == ["Linear, 2", "router, top 2 of 4"]


def test_the_best_may_be_found_by_max_and_a_choice_may_be_of_no_expert():
    def formula(f, x):
        best, place = f.linear(x, 12).softmax(-1).max(-1)
        return _weighed(f, x, f.one_hot(place, 12)[:, :8] * best[:, None])

    found = in_torch(formula, ROWS)
    assert found[0] == "mixture of experts, top 1 of 12:" and mentions(found, "MLP, ×8")


def test_a_bias_on_the_scores_may_be_a_parameter():
    def formula(f, x):
        scores = f.sigmoid(f.linear(x, 8))
        chosen = f.top_k(scores + f.weight(8), 2)[1]
        return _weighed(f, x, f.one_hot(chosen, 8).sum(1) * scores)

    assert in_both(formula, ROWS)[0] == "mixture of experts, top 2 of 8:"


def test_the_greatest_score_alone_picks_no_expert():
    def formula(f, x):
        scores = f.linear(x, 8).softmax(-1)
        best, place = scores.max(-1)
        return _weighed(f, x, scores / best[:, None]), place

    assert not mentions(in_torch(formula, ROWS), "top")


def test_a_best_that_is_only_masked_and_returned_does_not_count():
    def formula(f, x):
        scores = f.softmax(f.linear(x, 8), -1)
        best = scores.argmax(-1)
        second = f.one_hot((scores * (1 - f.one_hot(best, 8))).argmax(-1), 8)
        return _weighed(f, x, scores * second), best

    assert mentions(in_torch(formula, ROWS), "top 1 of 8")


def scored_by(scores):
    def formula(f, x):
        weights, chosen = f.top_k(scores(f, x), 2)
        hidden = f.gelu(f.einsum("td,edf->tef", x, f.weight(4, 8, 16)))
        results = f.einsum("tef,efd->ted", hidden, f.weight(4, 16, 8))
        return f.einsum("ted,te->td", results, (f.one_hot(chosen, 4) * weights[..., None]).sum(1))

    return formula


def test_a_router_with_learned_noise():
    noisy = scored_by(lambda f, x: f.linear(x, 4) + f.normal((32, 4)) * f.softplus(f.linear(x, 4)))
    assert in_torch(noisy, ROWS) == [BOXES[0], f"{BOXES[1]}, with learned noise", BOXES[2]]


def test_two_layers_of_scores_are_no_noise():
    gated = scored_by(lambda f, x: f.linear(x, 4) * f.softplus(f.linear(x, 4)))
    assert not mentions(in_torch(gated, ROWS), "noise")


def test_a_bias_of_the_scores_that_a_module_of_its_own_holds():
    bias = net(lambda self, x: x + self.bias.squeeze(), bias=nn.Parameter(torch.zeros(1, 4)))
    gate = net(lambda self, x: self.shift(self.fc(x)), fc=nn.Linear(8, 4), shift=bias)
    experts = nn.ModuleList(
        nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8)) for _ in "abcd"
    )
    layer = net(in_a_loop, gate=gate, experts=experts)
    assert "router top 2 of 4" in words(modelviz.trace(layer, torch.randn(32, 8)))


def by_mask(self, x):
    weights, chosen = self.gate(x).topk(2)
    shares, total = torch.zeros(64, 4).scatter(-1, chosen, weights), torch.zeros_like(x)
    for number, expert in enumerate(self.experts):
        if (rows := (chosen == number).any(-1)).any():
            total[rows] += expert(x[rows]) * shares[rows, number, None]
    return total


def three_layers(forward, width):
    def layer():
        experts = (
            nn.Sequential(nn.Linear(8, width), nn.GELU(), nn.Linear(width, 8)) for _ in "abcd"
        )
        return net(forward, gate=nn.Linear(8, 4), experts=nn.ModuleList(experts))

    torch.manual_seed(0)
    return nn.Sequential(layer(), layer(), layer())


def test_layers_that_pick_their_tokens_by_a_mask_are_equal_however_many_each_expert_gets():
    model = three_layers(lambda self, x: x + by_mask(self, x), 16)
    diagram = modelviz.trace(model, torch.randn(64, 8))
    assert folds(diagram) == [3] and "differs" not in words(diagram)


def test_a_layer_in_which_an_expert_gets_no_token_is_like_the_others():
    model = three_layers(by_mask, 32)
    for block, bias in zip(model, (0, -99, 0), strict=True):
        nn.init.zeros_(block.gate.bias)[3:].data.fill_(bias)
    outline = modelviz.trace(model, torch.randn(64, 8))._outline
    blocks = [block for block in outline.root.walk() if block.type == "Net"]
    assert len({len(block.weights) for block in blocks}) > 1
    assert len({*map(outline.patterns.of, blocks)}) == 1


def test_active_parameters_count_once_and_only_if_they_are_used():
    torch.manual_seed(0)
    experts = [nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)) for _ in range(4)]
    layer = net(in_a_loop, gate=nn.Linear(8, 4), experts=nn.ModuleList(experts))
    model = net(lambda self, x: self.moe(self.moe(x) + x), moe=layer, idle=nn.Linear(99, 99))
    assert "596 active" in modelviz.trace(model, torch.randn(64, 8)).to_svg()
