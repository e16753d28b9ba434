"""APIs that page and throttle as GitHub, Stripe and HubSpot say that theirs do, and what is assumed of an API."""

import time

import pytest
from support.api_server import Reply
from support.helpers import recorded_sleeps, text_file

from tieout import TieoutError, verify


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    return recorded_sleeps(monkeypatch)


def records(*ids):
    return [{"id": f"r{id}"} for id in ids]


def table(*ids):
    return text_file("id\n" + "".join(f"r{id}\n" for id in ids))


def assumed(result, subject):
    return [(each.choice, each.unchecked) for each in result.assumptions if each.subject == subject]


def spent(reset, status=403):
    headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": reset}
    return Reply({"message": "API rate limit exceeded"}, status, headers)


@pytest.mark.parametrize("flag", ["incomplete_results", "incompleteSearch", "timed_out", "partial"])
@pytest.mark.parametrize("flagged", [0, 1, None])
def test_any_page_that_lacks_results_needs_review(api, flag, flagged):
    pages = [{"items": records(1), "next": "?n=2"}, {"items": records(2), "has_more": False}]
    api.sends(*(page | {"total_count": 2, flag: number == flagged} for number, page in enumerate(pages)))
    result = verify(api.source(), table(1, 2))
    assert result.verdict == ("pass" if flagged is None else "review")
    assert ("says that it lacks some results" in str(result)) == (flagged is not None)


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize(
    "reset", [lambda: int(time.time()) + 3500, lambda: int(time.time() + 3500) * 1000, lambda: 3500]
)
def test_a_spent_rate_limit_is_waited_out(api, waits, status, reset):
    api.sends(Reply(records(1), headers={"Link": '<?n=2>; rel="next"'}), spent(reset(), status), records(2))
    assert verify(api.source(), table(1, 2)).verdict == "pass"
    assert waits == [pytest.approx(3500, abs=30)]


def test_a_secondary_limit_is_waited_out_for_ever_longer(api, waits):
    limited = Reply({"message": "You have exceeded a secondary rate limit."}, 403, {"x-ratelimit-remaining": 40})
    api.sends(limited, limited, records(1))
    assert verify(api.source("single_page"), table(1)).verdict == "pass"
    assert waits == [60, 120]


def test_the_wait_for_a_rate_limit_is_bounded(api, waits):
    api.sends(spent(3000))
    with pytest.raises(TieoutError, match="spent for 50 more minutes, and tieout waits at most 65"):
        verify(api.source(), table(1))
    assert waits == [3001]


def test_a_refusal_that_only_carries_the_limits_headers_is_not_waited_out(api, waits):
    api.sends(Reply({"message": "Forbidden"}, 403, {"x-ratelimit-remaining": 40, "x-ratelimit-reset": 60}))
    with pytest.raises(TieoutError, match="see to 'auth'"):
        verify(api.source(), table(1))
    assert not waits


def test_a_rate_limit_is_not_taken_for_an_empty_page(api):
    api.sends(records(1), [], spent(5), records(2))
    assert "more records after an empty page" in str(verify(api.source("offset"), table(1)))


@pytest.mark.parametrize("count", [3, 250])
@pytest.mark.parametrize(("form", "cursor"), [("list", "starting_after"), ("search_result", "page")])
def test_stripe_is_read_whole(api, count, form, cursor):
    def answer(request):
        if unknown := request.query.keys() - {"limit", cursor}:
            return Reply({"error": {"code": "parameter_unknown", "param": min(unknown)}}, 400)
        start = int(request.query.get(cursor, "r-1")[1:]) + 1
        end = min(count, start + int(request.query.get("limit", 10)))
        page = {"object": form, "url": "/v1/posts", "data": records(*range(start, end)), "has_more": end < count}
        return page | ({"next_page": f"t{end - 1}" if end < count else None} if cursor == "page" else {})

    api.answer = answer
    assert verify(api.source(), table(*range(count))).verdict == "pass"
    assert len(api.requests) == (2 if count == 3 else 5)
    assert verify(api.source(), table(*range(count - 1))).stats["missing_keys"] == 1


@pytest.mark.parametrize(
    ("step", "query"),
    [
        ({"after": "7", "link": "?after=7"}, {"properties": "id", "after": "7"}),
        ({"after": "Nw%3D%3D", "link": "?after=Nw%3D%3D"}, {"properties": "id", "after": "Nw=="}),
        ({"after": "7"}, {"properties": "id", "after": "7"}),
        ({"link": "?n=7"}, {"n": "7"}),
    ],
)
def test_hubspot_is_read_whole(api, step, query):
    api.sends({"results": records(1), "paging": {"next": step}}, {"results": records(2)})
    result = verify(api.source(params={"properties": "id"}), table(1, 2))
    assert (result.verdict, api.requests[1].query) == ("pass", query)
    assert "paging.next" in assumed(result, "paging")[0][0]
    assert assumed(result, "records") == [("the list at 'results'", False)]


def test_what_the_file_states_is_no_assumption(api):
    api.sends({"data": records(1)})
    result = verify(api.source("single_page", data_selector="data"), table(1))
    assert assumed(result, "paging") == assumed(result, "records") == []


@pytest.mark.parametrize(
    ("page", "ids", "verdict"),
    [
        ({"data": records(1), "results": records(2)}, [1], "review"),
        ({"data": [], "rows": records(2)}, [], "review"),
        ({"data": records(1), "included": records(2)}, [1], "pass"),
        ({"posts": records(1), "data": records(2)}, [1], "pass"),
        ({"data": [], "links": [{"rel": "self"}]}, [], "pass"),
    ],
)
def test_a_page_with_two_lists_that_could_be_the_records(api, page, ids, verdict):
    api.sends(page)
    result = verify(api.source("single_page"), table(*ids))
    assert (result.verdict, "data_selector" in str(result)) == (verdict, verdict == "review")


def numbered(api, *pages):
    api.answer = lambda request: dict(enumerate(pages, 1)).get(int(request.query["page"]), [])


def test_an_empty_page_proves_no_end_where_pages_are_uneven(api):
    numbered(api, records(1), records(2, 3), records(4), *[[]] * 700, records(5))
    result = verify(api.source("page_number"), table(1, 2, 3, 4))
    assert (result.verdict, assumed(result, "paging")) == ("review", [("the first empty page is the end", True)])
    assert "stop_after_empty_page" in str(result)
    stated = verify(api.source({"type": "page_number", "stop_after_empty_page": True}), table(1, 2, 3, 4))
    assert (stated.verdict, assumed(stated, "paging")) == ("pass", [])


def test_after_a_full_last_page_each_of_the_next_is_tried(api):
    numbered(api, records(1, 2), records(3, 4), *[[]] * 37, records(5))
    assert "more records after an empty page" in str(verify(api.source("page_number"), table(1, 2, 3, 4)))
    numbered(api, records(1, 2), records(3, 4))
    result = verify(api.source("page_number"), table(1, 2, 3, 4))
    assert (result.verdict, assumed(result, "paging")) == ("pass", [("the first empty page is the end", False)])


@pytest.mark.parametrize("narrowed", [{"ignore": "id"}, {"cols": "n"}])
def test_the_key_pairs_the_records_even_where_it_is_left_out(api, narrowed):
    api.sends([{"id": 1, "n": 10}, {"id": 2, "n": 20}])
    result = verify(api.source("single_page"), text_file("id,n\n1,20\n2,10\n"), **narrowed)
    assert (result.verdict, result.stats["changed_rows"]) == ("block", 2)
