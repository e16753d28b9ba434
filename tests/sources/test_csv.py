import gzip
import os
import subprocess
import sys

import pyarrow as pa
import pytest
from support.helpers import parquet, raised, text_file

from tieout import TieoutError, verify

PLAIN = "id,name\n1,Zoë\n2,Bo\n"
PACKED = gzip.compress(PLAIN.encode())
ZSTD = pa.compress(PLAIN.encode(), "zstd", asbytes=True)
MANY = "id,name\n" + "1,Ann\n" * 2000


def typed():
    return parquet({"id": [1, 2], "name": ["Zoë", "Bo"]})


def notes(result):
    return " ".join(finding.message for finding in result.findings if finding.check == "coverage")


both_readers = pytest.mark.parametrize("any_size", ["small", "large"], indirect=True)

SAVED_AS = {
    "carriage returns": PLAIN.replace("\n", "\r"),
    "mixed line ends": "id,name\r\n1,Zoë\n2,Bo\r",
    "doubled returns": PLAIN.replace("\n", "\r\r\n"),
    "no last line end": PLAIN.rstrip(),
    "end-of-file mark": PLAIN + "\x1a",
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "sep line": "sep=^\n" + PLAIN.replace(",", "^"),
    "space after the comma": PLAIN.replace(",", ", "),
    "separator at each end": PLAIN.replace("\n", ",\n"),
    "title": "Customers\n\n" + PLAIN,
    "padded title": "Customers,\n,\n" + PLAIN,
    "date as title": "2026-03-01\n" + PLAIN,
    "title with a comma": "Customers, March\n" + PLAIN.replace(",", ";"),
    "blank rows": "id,name\n\n1,Zoë\n,\n  \n2,Bo\n",
    "two byte-order marks": "\ufeff\ufeff" + PLAIN,
    "utf-16": PLAIN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "utf-16 without a mark": PLAIN.encode("utf-16-le"),
    "windows-1252": PLAIN.encode("cp1252"),
    "gzip in two members": gzip.compress(PLAIN[:9].encode()) + gzip.compress(PLAIN[9:].encode()),
    "zstd": ZSTD,
}


@both_readers
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(form, any_size):
    result = verify(typed(), text_file(SAVED_AS[form]))
    assert (result.verdict, result.stats["matched_rows"], result.stats["columns_after"]) == ("pass", 2, 2)


@both_readers
@pytest.mark.parametrize(
    "cell", ["a\0b", "a\r\nb\r", ' "a", b ', "x" * 300_000], ids=["nul", "lines", "quotes", "huge"]
)
def test_a_cell_keeps_every_character(cell, any_size):
    file = text_file('id,v\n1,"{}"\n'.format(cell.replace('"', '""')))
    assert verify(file, parquet({"id": [1], "v": [cell]})).verdict == "pass"
    assert verify(file, parquet({"id": [1], "v": [cell[:-1]]})).verdict == "block"


BROKEN = {
    "short row": ("id,name\n1,a\n2\n", "line 3: 1 field"),
    "long row": ("id,name\n1,a,b\n2,c\n", "line 2: 3 field"),
    "after a title and a line break": ('Title\n\nid,name\n1,"a\nb"\n2\n', "line 6: 1 field.*header on line 3"),
    "late": (MANY + "2\n", "line 2002: 1 field"),
    "cut inside quotes": (MANY + '2,"Bo', "line 2002: a quote opens"),
    "text after a quote": ('id,name\n1,"a"b\n', "line 2: text follows"),
    "cut inside a character": ("id,name\n1,é\n2,é".encode()[:-1], "line 3: this is not utf-8"),
    "cut utf-16": (PLAIN.encode("utf-16")[:-1], "line 3: this is not utf-16"),
    "cut gzip": (PACKED[:-4], "Truncated"),
    "cut second member": (PACKED + PACKED[:5], "Truncated"),
    "cut zstd": (ZSTD[:-2], "Truncated"),
    "empty": ("", "is empty"),
}


@both_readers
@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_file_is_refused_even_against_itself(fault, any_size):
    content, message = BROKEN[fault]
    with pytest.raises(TieoutError, match=message):
        verify(text_file(content), text_file(content))


@pytest.mark.parametrize(
    "template",
    [
        "name\n{}\nLee, Cy\nDo, Ed\n",
        "tags\n{}\nb;c\nd;e\n",
        "id,\n{},\n2,x\n3,y\n",
        "{},\n2,x\n3,y\n",
        ",v\n0,{}\n1,b\n",
        "ann{},\nbob,5\ncy,6\n",
        ",{}\nbob,x\ncy,y\n",
        "ann{},,\nbob,5,\ncy,6,\n",
    ],
)
def test_a_row_that_could_be_a_title_is_not_passed_over(template):
    assert verify(text_file(template.format(1)), text_file(template.format(1))).verdict == "pass"
    assert verify(text_file(template.format(1)), text_file(template.format(9))).verdict != "pass"


def test_titles_may_differ_and_are_counted():
    result = verify(text_file("Customers\nas of Monday\n" + PLAIN), text_file("Customers\nas of Friday\n" + PLAIN))
    assert result.verdict == "pass"
    assert "2 title lines above the header are not data" in notes(result)


def test_a_lost_first_row_without_a_header_is_no_title():
    assert verify(text_file("ann,\nbob,5\ncy,6\n"), text_file("bob,5\ncy,6\n")).verdict == "review"


@pytest.mark.parametrize(("end", "key"), [("", None), (",", "name")])
def test_titles_above_words_may_differ_if_they_are_bare_or_a_column_is_named(end, key):
    before, after = (text_file(f"{day}{end}\nname,city\nAnn,Oslo\n") for day in ("Monday", "Friday"))
    assert verify(before, after, key=key).verdict == "pass"


def test_the_header_can_be_named():
    assert verify(typed(), {"path": text_file("who,what\n" + PLAIN), "header_row": 2}).verdict == "pass"


@both_readers
def test_a_blank_row_is_a_row_of_nulls_only_against_a_typed_side(any_size):
    file = text_file("v\n1\n\n2\n")
    assert "1 blank row stands for a row of NULLs" in notes(verify(file, parquet({"v": [1, None, 2]})))
    assert verify(file, parquet({"v": [1, None, 2]})).verdict == "pass"
    assert verify(file, parquet({"v": [1, None, None, 2]})).verdict == "block"
    assert "1 blank row is not data" in notes(verify(file, text_file("v\n1\n2\n")))


def test_one_column_may_have_decimal_commas():
    assert verify(text_file("v\n1,5\n2,25\n"), parquet({"v": [1.5, 2.25]})).verdict == "pass"


@pytest.mark.parametrize("row", ["1,  Zoë", " x, Zoë"])
def test_only_one_space_belongs_to_a_separator(row):
    tidy = row.strip().replace("  ", " ")
    assert verify(text_file(f"id, name\n{row}\n"), text_file(f"id, name\n{tidy}\n")).verdict == "block"


@both_readers
def test_tab_separated_text_need_not_quote(any_size):
    file = text_file('id\tv\n1\t"Heroes" live\n2\t5" nail\n', ".tsv")
    assert verify(file, parquet({"id": [1, 2], "v": ['"Heroes" live', '5" nail']})).verdict == "pass"


@both_readers
def test_windows_1252_may_start_late(any_size):
    content = "id,name\n" + f"1,{'x' * 1000}\n" * 1100 + "2,€\n"
    assert verify(text_file(content.encode("cp1252")), text_file(content)).verdict == "pass"


def test_another_encoding_can_be_named():
    file = {"path": text_file("v\n日本語\n".encode("cp932")), "encoding": "cp932"}
    assert verify(file, parquet({"v": ["日本語"]})).verdict == "pass"


@pytest.mark.parametrize("header", ["a,a,A", "a,,b"])
def test_repeated_and_empty_names_are_columns_of_their_own(header):
    result = verify(text_file(f"{header}\n1,2,3\n"), text_file(f"{header}\n1,9,3\n"))
    assert (result.stats["columns_compared"], result.verdict) == (3, "block")


def test_a_header_alone_is_an_empty_table():
    assert verify(text_file("id,name"), text_file("id,name\n")).verdict == "pass"
    assert "row_count" in raised(verify(typed(), text_file("id,name\n")))


@pytest.mark.parametrize(("content", "suffix"), [(PACKED, ".csv.gz"), (ZSTD, ".tsv.zst"), (PLAIN, ".csv.gz")])
def test_names_of_packed_files(content, suffix):
    assert verify(typed(), text_file(content, suffix)).verdict == "pass"


@pytest.mark.skipif(os.name == "nt", reason="needs /dev/stdin")
def test_a_pipe_loses_no_rows():
    command = [sys.executable, "-m", "tieout", "compare", "/dev/stdin", text_file(MANY)]
    done = subprocess.run(command, input=gzip.compress(MANY.encode()), capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"2,000" in done.stdout


def test_a_quoted_empty_cell_in_a_single_column_is_a_row(any_size):
    file = text_file('v\na\n""\n\nb\n')
    for lost in (text_file("v\na\nb\n"), parquet({"v": ["a", "b"]})):
        result = verify(file, lost)
        assert (result.verdict, result.stats["rows_before"], result.stats["rows_after"]) == ("block", 3, 2)
    assert verify(file, parquet({"v": ["a", None, "b"]})).verdict == "pass"
    assert verify(file, text_file('v\nb\n""\na\n')).verdict == "pass"
