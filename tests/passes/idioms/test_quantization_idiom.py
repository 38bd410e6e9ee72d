"""The nearest row of a codebook."""

from twins import in_both, mentions


def test_the_nearest_code():
    def formula(f, x):
        codes, y = f.weight(16, 8), f.linear(x, 8)
        distances = (y**2).sum(1)[:, None] - 2 * y @ codes.T + (codes**2).sum(1)
        return y + (codes[f.argmin(distances, 1)] - y)

    assert in_both(formula, "f32[6,8]") == ["Linear, 8", "vector quantization, 16 codes"]


def test_the_likeliest_word_of_a_tied_output_is_no_code():
    def formula(f, x):
        words = f.weight(16, 8)
        return words[f.argmax(f.linear(x, 8) @ words.T, 1)]

    assert not mentions(in_both(formula, "f32[6,8]"), "quantization")


def test_the_two_losses_of_a_code_are_one():
    def formula(f, x, other):
        codes, y = f.weight(16, 8), f.linear(x, 8)
        distances = (y**2).sum(1)[:, None] - 2 * y @ codes.T + (codes**2).sum(1)
        code = codes[f.argmin(distances, 1)]
        return ((code - y) ** 2).mean() + 0.25 * ((code - (x if other else y)) ** 2).mean()

    assert in_both(lambda f, x: formula(f, x, False), "f32[6,8]")[2:] == [
        "codebook and commitment loss"
    ]
    assert not mentions(in_both(lambda f, x: formula(f, x, True), "f32[6,8]"), "commitment")
