"""One module that is called several times: on two views, or for each step of a decoder."""

import pytest
from drawn import folds, words
from families import IMAGE, conv, draw, nn, torch
from geometry import misdrawn
from torch_models import net
from truth import untruths

import modelviz
from modelviz.passes.equality.find_stages import find_stages


def siamese(forward):
    encoder = nn.Sequential(conv(3, 8), conv(8, 8), nn.Flatten())
    return modelviz.trace(net(forward, encoder=encoder), *[modelviz.spec(IMAGE)] * 2)


def second_norms_feeders(diagram):
    simple = diagram._model.simple
    steps = {step.id: step for step in sorted(simple.all_nodes(), key=lambda step: step.order)}
    norm = [step for step in steps.values() if step.title == "batch_norm"][2]
    return {steps[edge.source].title for edge in simple.edges if edge.target == norm.id}


def test_running_statistics_do_not_join_two_calls_in_training():
    diagram = siamese(lambda self, a, b: self.encoder(a) * self.encoder(b))
    assert "batch_norm" not in second_norms_feeders(diagram)
    assert not [*untruths(diagram)]
    outline = diagram._outline
    first, second = (block for block in outline.root.walk() if block.title == "encoder")
    assert outline.patterns.of(first) == outline.patterns.of(second)


def test_they_do_where_the_second_call_normalises_by_them():
    def forward(self, a, b):
        return self.encoder.train()(a) * self.encoder.eval()(b)

    assert "batch_norm" in second_norms_feeders(siamese(forward))


def decoder(is_forced):
    def step(self, token, state):
        state = self.cell(self.embed(token), state)
        return self.out(state), state

    def forward(self, state, target):
        scores, token = torch.zeros(9, 2, 50), target[0]
        for t in range(1, 9):
            out, state = self.decoder(token, state)
            scores[t] = out
            token = target[t] if is_forced(t) else out.argmax(1)
        return scores

    parts = {"embed": nn.Embedding(50, 8), "cell": nn.GRUCell(8, 8), "out": nn.Linear(8, 50)}
    diagram = draw(net(forward, decoder=net(step, **parts)), "f32[2,8]", "i64[9,2]")
    assert not [*untruths(diagram), *misdrawn(diagram)]
    return diagram


@pytest.mark.parametrize("forced", [(2, 3, 6), range(9)], ids=["by chance", "always"])
def test_the_steps_of_a_decoder_with_teacher_forcing_are_drawn_once(forced):
    diagram = decoder(forced.__contains__)
    assert folds(diagram) == [8] and "stack of 8" in words(diagram)
    assert "dashed: next step" in words(diagram)


def test_a_choice_in_every_step_is_drawn():
    assert "argmax" in words(decoder(lambda t: False))


def test_statistics_that_the_model_reads_keep_their_edges():
    def forward(self, a, b):
        self.encoder(a)
        return self.encoder(b).sum() + self.encoder[0][1].running_mean

    assert "batch_norm" in second_norms_feeders(siamese(forward))


def test_a_choice_that_is_not_fed_back_is_drawn():
    def forward(self, *views):
        scores = [self.head(view) for view in views]
        return [nn.functional.cross_entropy(scores[i + 2], scores[i].argmax(1)) for i in (0, 1)]

    assert "argmax" in words(draw(net(forward, head=None), *["f32[2,4]"] * 4))


def test_a_backbone_and_its_projector_are_no_stage():
    backbone = nn.Sequential(conv(3, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    projector = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.LayerNorm(8))
    model = net(lambda m, x: m.projector(m.backbone(x)), backbone=backbone, projector=projector)
    outline = draw(model, IMAGE)._outline
    assert not [*find_stages(outline.root.subgraphs[0].items(), outline.repeats)]
