"""Where a source's files are."""

import os
from pathlib import Path

from tieout.sources.location import locate


def test_a_version_changes_even_if_size_and_time_of_writing_are_kept():
    Path("a.csv").write_text("id\n1\n")
    Path("new.csv").write_text("id\n2\n")
    os.utime("new.csv", ns=(0, Path("a.csv").stat().st_mtime_ns))
    first = locate("a.csv", None).version()
    assert first == locate("a.csv", None).version()
    Path("new.csv").replace("a.csv")
    assert locate("a.csv", None).version() not in (first, None)


def test_only_a_file_has_a_size():
    Path("lake").mkdir()
    Path("lake/a.csv").write_text("id\n")
    os.mkfifo("lake/pipe")
    sizes = {name: locate(name, Path("lake")).size() for name in ("a.csv", ".", "pipe", "*.csv", "absent")}
    assert sizes == {"a.csv": 3, ".": None, "pipe": None, "*.csv": None, "absent": None}


def test_a_link_is_the_same_place_and_a_copy_only_has_the_same_bytes():
    Path("a.csv").write_text("id\n")
    Path("copy.csv").write_text("id\n")
    Path("link.csv").symlink_to("a.csv")
    file, copy, link = (locate(".", None).child(name) for name in ("a.csv", "copy.csv", "link.csv"))
    assert (file.is_same(link), file.is_same(copy), file.has_same_bytes(copy)) == (True, False, True)
