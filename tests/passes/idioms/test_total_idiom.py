"""A running total of many layers' results is one sum."""

from twins import in_both


def terms(f, x, count):
    return [f.linear(x, 3) for _ in range(count)]


def test_a_total_that_starts_from_zero():
    assert in_both(lambda f, x: sum(terms(f, x, 5)))[-1] == "sum, of 5"


def test_three_terms_keep_their_signs():
    assert in_both(lambda f, x: sum(terms(f, x, 3)))[-1] == "add"


def test_a_residual_stream_is_no_total():
    def stream(f, x):
        for _ in range(6):
            x = x + f.linear(x, 8)
        return x

    assert in_both(stream).count("add") == 6


def test_a_total_that_starts_from_another_number_keeps_that():
    assert in_both(lambda f, x: sum(terms(f, x, 5), 1)).count("add") == 1


def test_a_total_over_its_count_is_a_mean():
    assert in_both(lambda f, x: sum(terms(f, x, 3)) / 3)[-1] == "mean, of 3"
    assert in_both(lambda f, x: sum(terms(f, x, 4)) / 3)[-2] == "sum, of 4"
