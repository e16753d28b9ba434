"""Which rows are compared with which."""

import pytest
from helpers import finding, parquet, raised, sqlite, text_file

import tieout
from tieout.diff import keys

pytestmark = pytest.mark.usefixtures("any_size")


def test_the_first_ten_keys_are_named_in_their_natural_order():
    before = text_file("id,v\n" + "".join(f"{n},x\n" for n in range(200, 0, -1)))
    after = text_file("id,v\n" + "".join(f"{n},x\n" for n in range(1, 201) if n % 9))
    missing = finding(tieout.verify(before, after, key="id"), "missing_keys")
    assert (missing.metrics["count"], missing.metrics["examples"]) == (22, [[str(n)] for n in range(9, 91, 9)])


def test_a_declared_primary_key_is_used_unless_it_is_ignored():
    before = sqlite("a integer, b text, v, primary key (b, a)", (1, "x", 1), (2, "x", 2))
    result = tieout.verify(before, text_file("a,b,v\n1,x,1\n3,x,2\n"))
    assert (result.stats["key"], result.stats["missing_keys"]) == (["b", "a"], 1)
    assert tieout.verify(before, text_file("a,b,v\n1,x,1\n3,x,2\n"), ignore="a").verdict == "pass"


def test_a_unique_column_describes_the_differences_and_decides_nothing():
    before = parquet({"kind": ["a"] * 50, "order_id": range(50), "v": [1] * 50})
    result = tieout.verify(before, parquet({"kind": ["a"] * 50, "order_id": range(50), "v": [1] * 49 + [2]}))
    assert raised(result) == {"changed_rows", "total_shift"}
    assert finding(result, "changed_values").metrics["examples"] == [["49", "1", "2"]]


def test_a_column_that_is_unique_only_among_the_differing_rows_is_no_key():
    result = tieout.verify(parquet({"id": [1, 1, 2], "v": [5, 5, 6]}), parquet({"id": [1, 1, 2], "v": [5, 5, 7]}))
    assert (result.stats["key"], finding(result, "changed_rows").metrics["count"]) == ([], 1)


def test_keys_that_were_always_repeated_are_named_and_fail_nothing():
    table = parquet({"id": [3, 1, 3, None, None, 3], "v": range(6)})
    result = tieout.verify(table, table, key="id")
    assert (result.verdict, result.stats["duplicate_keys_after"]) == ("pass", 2)
    assert finding(result, "duplicate_keys").metrics["examples"] == [["3", 3, 3], [None, 2, 2]]


@pytest.mark.parametrize("key", ["id", None])
def test_float_noise_is_no_difference_among_copies(key):
    before = parquet({"id": [1] * 4, "x": [0.1 + 0.2, 0.3, 0.7, 1 / 3], "y": [2.0, 1.0, 3.0, 4.0]})
    after = {"id": [1] * 4, "x": [0.3, 0.1 + 0.2, 0.7, 0.333333333333333], "y": [2.0, 1.0, 3.0, 4.0]}
    assert tieout.verify(before, parquet(after), key=key).verdict == "pass"
    assert tieout.verify(before, parquet(after | {"y": [2.0, 1.0, 4.0, 3.0]}), key=key).verdict != "pass"


def test_keys_match_by_value_but_codes_do_not():
    assert tieout.verify(text_file("id,v\n1.0,a\n2.0,b\n"), text_file("id,v\n2,b\n1,a\n"), key="id").verdict == "pass"
    versions = tieout.verify(text_file("id,v\n1.1,a\n"), text_file("id,v\n1.1,b\n1.10,a\n"), key="id")
    assert (versions.stats["new_keys"], versions.stats["duplicate_keys_after"]) == (1, 0)


def test_one_key_on_very_many_rows():
    before, after = ({"id": [7] * 30_000, "v": [*range(29_999), last]} for last in (0, 1))
    assert tieout.verify(parquet(before), parquet(after), key="id").facts.changed_rows == 1


def lines(*rows):
    return text_file("id,note\n" + "".join(f"{n},plain\n" for n in range(900)) + "".join(rows))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (['900,"a\nb"\n', '901,"c\nd"\n'], ['901,"c\nd"\n', '900,"a\nb"'], set()),
        (['900,"a\nb"\n', '901,"c\nd"\n'], ['900,"a\nd"\n', '901,"c\nb"\n'], {"changed_values"}),
        (['900,5" pipe\n', '901,"c\nd"\n'], ['901,"c\nd"\n', '900,"5"" pipe"\r\n', "\n", ",\n"], set()),
        (["900,a\r901,b\n"], ["901,b\n", "900,a\n"], set()),
        ([], ["5,plain\n"], {"duplicate_keys"}),
        ([], ["5,other\n"], {"duplicate_keys"}),
        (["5,other\n"], [], {"duplicate_keys"}),
    ],
)
def test_files_that_share_most_of_their_lines(before, after, expected):
    assert raised(tieout.verify(lines(*before), lines(*after), key="id")) - {"category_values"} == expected


@pytest.mark.parametrize("before", [[], ["900\n"]])
def test_a_ragged_line_is_named_whether_or_not_both_files_have_it(before):
    with pytest.raises(tieout.TieoutError, match="line 902"):
        tieout.verify(lines(*before), lines("900\n"), key="id")


def test_the_widest_bitmap_of_keys_is_one_that_the_engine_takes(monkeypatch):
    monkeypatch.setattr(keys, "_SPARSEST_BITMAP", 10**12)
    table = parquet({"id": [1, 2, 2]})
    assert tieout.verify(table, table, key="id").facts.repeats.before == 1
