import pytest

from bayeshd.io.files import write_text


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_text(tmp_path / "out.html", "old")
    with pytest.raises(UnicodeEncodeError):
        write_text(tmp_path / "out.html", "\ud800")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
