"""Files are replaced together or not at all."""

import pytest

from modelviz import ModelvizError
from modelviz.files import write_together


@pytest.mark.parametrize("bad", ["folder", "old/below"])
def test_one_file_that_cannot_be_written_leaves_all_as_they_were(tmp_path, bad):
    (tmp_path / "old").write_text("before")
    (tmp_path / "folder").mkdir()
    with pytest.raises(ModelvizError, match=f"Cannot write .*{bad}"):
        write_together({tmp_path / name: b"after" for name in ("old", "new", bad, "last")})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "old"]
    assert (tmp_path / "old").read_text() == "before"


def test_all_are_written(tmp_path):
    (tmp_path / "old").write_text("before")
    write_together({tmp_path / name: name.encode() for name in ("old", "new")})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "old": "old",
        "new": "new",
    }
