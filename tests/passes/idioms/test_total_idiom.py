"""A running total of many layers' results is one sum."""

import pytest
from twins import in_both, in_torch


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


def test_a_total_that_is_transposed_on_the_way_is_none():
    def turned(f, x):
        total, *others = terms(f, x, 5)
        for term in others:
            total = total.T + term
        return total

    assert in_both(turned, "f32[3,8]").count("add") == 4


@pytest.mark.parametrize(
    ("place", "is_stack"),
    [(lambda i: i, True), (lambda i: 0, False), (lambda i: slice(i, i + 2), False)],
)
def test_only_rows_of_their_own_make_a_stack(place, is_stack):
    def filled(f, x):
        rows = f.zeros(6, 2, 6, 3)
        for i, term in enumerate(terms(f, x, 5)):
            rows[place(i)] = term
        return rows

    assert ("stack, of 5" in in_torch(filled)) == is_stack
