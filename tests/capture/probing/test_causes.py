from modelviz.capture.probing.causes import CauseFinder, Operand, Site, first_cause
from modelviz.ir.readings import Stats

FINE = Operand(Stats(4, min=-1, max=1), {})


class Run:
    """Ops are known by their names."""

    def __init__(self):
        self.finder = CauseFinder()

    def op(self, name, *operands, **counts):
        stats = Stats(counts.pop("size", 4), **counts)
        return Operand(stats, self.finder.computed(Site(name, name), operands, stats))

    def masked(self, scores=FINE, **counts):
        stats = Stats(1, lows=1)
        literal = Operand(stats, self.finder.literal(Site("where"), stats))
        return self.op("where", scores, literal, lows=2, **counts)

    def given(self, name, **fields):
        stats = Stats(4, **fields)
        return Operand(stats, self.finder.given(Site(name), stats))


def blamed(*outputs):
    origin = first_cause(outputs)
    return origin and (origin.site.place, origin.value)


def test_an_overflow_after_a_mask_is_the_cause_and_the_mask_is_not():
    run = Run()
    weights = run.op("exp", run.masked(), highs=1)
    assert blamed(run.op("div", weights, run.op("sum", weights, highs=1), nans=1)) == ("exp", "inf")


def test_a_row_that_is_all_masked_fails_at_the_softmax():
    run = Run()
    assert blamed(run.op("softmax", run.masked(), nans=2)) == ("softmax", "nan")


def test_masked_logits_are_healthy_but_an_infinite_loss_is_not():
    run = Run()
    assert blamed(run.masked()) is None
    assert blamed(run.op("neg", run.masked(), highs=1, size=1)) == ("where", "-inf")


def test_a_value_that_is_selected_away_is_no_cause():
    run = Run()
    harmless = run.op("where", run.op("log", FINE, nans=1), FINE)
    assert blamed(run.op("sqrt", harmless, nans=1)) == ("sqrt", "nan")


def test_an_overflow_explains_a_nan_better_than_an_earlier_computed_mask():
    run = Run()
    mask, scores = run.op("log", FINE, lows=1), run.op("matmul", FINE, highs=1)
    both = run.op("add", scores, mask, highs=1, lows=1)
    assert blamed(run.op("softmax", both, nans=1)) == ("matmul", "inf")


def test_an_input_is_a_mask_only_if_it_has_one_other_value():
    run = Run()
    assert blamed(run.op("add", FINE, run.given("mask", lows=1), lows=1)) is None
    bad = run.given("x", lows=1, min=-3, max=2)
    assert blamed(run.op("matmul", bad, highs=1, nans=1)) == ("x", "-inf")
