from modelviz.wording import counted, listed


def test_only_one_is_singular():
    assert [counted(n, "op") for n in (0, 1, 1200)] == ["0 ops", "1 op", "1,200 ops"]


def test_a_list_counts_what_it_leaves_out():
    assert [listed("abcd"[:n], 2) for n in (1, 2, 4)] == ["a", "a, b", "a, b and 2 more"]
