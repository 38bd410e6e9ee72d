import jax
from click.testing import CliRunner

import modelviz
from modelviz.cli.main import main

X = modelviz.spec("f32[100,100]")


def test_macs_take_the_place_of_flops(tmp_path):
    diagram = modelviz.trace(lambda x: x @ x, X)
    summary = diagram.summary(macs=True)
    assert (summary.total["macs"], summary.rows[0]["macs"]) == (10**6, 10**6)
    assert summary.total["flops"] == 2 * 10**6 and "macs" not in diagram.summary().total
    diagram.save(file := tmp_path / "net.json")
    heading, _, row, *notes = CliRunner().invoke(main, f"summary {file} --macs").stdout.splitlines()
    assert "MACs" in heading and "FLOPs" not in heading and " 1 M " in row
    assert "Multiply-adds: 1 MMACs." in notes


def test_a_lower_bound_stays_one():
    summary = modelviz.trace(lambda x: jax.numpy.linalg.cholesky(x @ x), X).summary(macs=True)
    assert summary.total["macs"] is None and "≥ 1 MMACs" in summary.to_text()
