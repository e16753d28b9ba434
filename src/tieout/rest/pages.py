"""Parsing one response of an API: its records, its total, and where the next page is.

A location is a path in the body such as `meta.total`, a header's name with a colon such as `X-Total-Count:`, or
LINK_HEADER.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from email.message import Message
from typing import Any, NamedTuple
from urllib.parse import unquote

from tieout.model import exact_json
from tieout.rest.client import Client
from tieout.rest.transport import Response

ABSENT: Any = object()
LINK_HEADER = "the Link header"
_RECORDS = ("data", "results", "items", "records", "value")
_NEXT_LINKS = (
    *("links.next", "pagination.next_url", "next", "_links.next", "paging.next", "pagination.next", "meta.next"),
    *("next_url", "next_page_url", "next_page", "nextLink", "@odata.nextLink", "nextRecordsUrl"),
)
_PARENT_FIELDS = ("", "meta.", "pagination.", "meta.pagination.", "paging.", "page.")
_TOTALS = [
    f"{parent}{name}"
    for parent in _PARENT_FIELDS
    for name in ("total", "total_count", "totalCount", "total_items", "totalItems", "total_results", "totalResults")
] + ["totalSize", "page.totalElements", "totalElements", "@odata.count"]
_TOTAL_HEADERS = ("X-Total-Count", "X-Total", "Total-Count", "X-WP-Total", "Content-Range")
_PAGE_COUNTS = [
    f"{parent}{name}"
    for parent in _PARENT_FIELDS
    for name in ("total_pages", "totalPages", "page_count", "pageCount", "num_pages", "last_page", "pages")
] + ["X-Total-Pages:", "X-WP-TotalPages:", "X-Page-Count:"]
_ABOUT_PAGING = re.compile(r"(?i).*(?:meta|pag|link|cursor|info).*")
_HAS_MORE = re.compile(r"(?i)has_?(?:more|next)(?:_?page)?")
_CUT_SHORT = re.compile(r"(?i)more|more_\w+|(?:is_?)?truncated|exceededTransferLimit")
# Unlike the flags above, these say that records are missing from this page, and that no later page has them.
_LACKS_RECORDS = re.compile(r"(?i)(?:is_?)?(?:incomplete|partial)(?:_?(?:results?|search|data|response))?|timed_?out")
_IS_LAST = re.compile(r"(?i)(?:is_?)?last(?:_?page)?|done|end_of_stream")
_NAMES_NEXT = re.compile(
    r"(?i)(?:@odata\.|x-)?(?:next[-_]?(?:page|records)?|continuation)[-_]?(?:ur[il]|link|cursor|token|offset|marker)?"
)
_LINK = re.compile(r'<([^>]*)>((?:[^<"]|"[^"]*")*)')
_REL_NEXT = re.compile(r'(?i);\s*rel\s*=\s*(?:next\b|"(?:[^"]*\s)?next[\s"])')
_STEP = re.compile(r"\.?(?:\[(-?\d+)\]|([^.\[]+))")
_FINGERPRINTED_RECORDS = 20


def value_at(value: Any, path: str) -> Any:
    """The value at a path in a JSON value, such as `links.next` or `data[-1].id`, or ABSENT if there is none."""
    path = path.removeprefix("$").removesuffix("[*]")
    while path and value is not None:
        if isinstance(value, dict) and (whole := path.lstrip(".")) in value:  # a name may hold a dot
            return value[whole]
        if not (step := _STEP.match(path)):
            return ABSENT
        index: Any = step[2] or int(step[1])
        try:
            value = value[index] if isinstance(value, dict | list) else ABSENT
        except (LookupError, TypeError):
            return ABSENT
        path = path[step.end() :]
    return value


class Cursor(NamedTuple):
    """Where an API's pages have their cursor, and the parameter that takes it."""

    path: str
    param: str
    page_size: int | None = None  # the largest `limit`, where that is known


class Page:
    """One response of an API as JSON, with its `records` and their `path`. Raises if it has no list of records.

    The list is where the resource's `first` page had it, or at the given `path`, or else in a usual place for a
    resource of this `name`.
    """

    def __init__(self, response: Response, client: Client, name: str, path: str | None, first: "Page | None") -> None:
        self.response, self._client = response, client
        self.body = self._decoded()
        self._fields = self.body if isinstance(self.body, dict) else {}
        self.rival_paths: list[str] = []  # other lists that could as well be the records
        self._refuse_errors()
        self.path: str = first.path if first else path or self._find_records(name)
        found = value_at(self.body, self.path)
        if found is None or found is ABSENT:
            # An API may leave out an empty list. One that says something else in its place has failed.
            new_fields = self._fields.keys() - (first._fields if first else ())
            has_failed = (
                new_fields
                if found is ABSENT
                else any(self._fields[each] for each in new_fields & {"message", "detail"})
            )
            found = ABSENT if has_failed or (found is ABSENT and not first) else []
        if not isinstance(found, list):
            where = "" if self.path == "$" else f" at {self.path!r}"
            raise client.error(response, f"has no list of records{where}")
        if set(map(type, found)) - {dict}:
            raise client.error(response, "has a record that is not a JSON object")
        self.records: list[dict[str, Any]] = found

    def _decoded(self) -> Any:
        """The body as JSON with exact numbers. Raises an error that says what came instead, such as a sign-in page."""
        if self.response.status == 204:
            return None
        if self.response.status == 202:
            raise self._client.error(self.response, "answered 202 Accepted: its records are not ready")
        body = self.response.body
        try:
            return exact_json.DECODER.decode(self._text())
        except RecursionError:
            raise self._client.error(self.response, "sent JSON that is nested too deeply") from None
        except exact_json.RepeatedField as error:
            detail = f"an object has the field '{error.name}' twice"
            raise self._client.error(self.response, "did not answer with valid JSON", detail) from None
        except (ValueError, LookupError) as error:
            if re.match(rb"(?is)\W*<(?:!doctype html|html|head|body|form|.*<html)", body[:4096]):
                what = "answered with an HTML page, not JSON; if it is a sign-in page, see to 'auth'"
                title = re.search(rb"(?is)<title>(.*?)<", body)
                raise self._client.error(self.response, what, title and title[1].decode(errors="replace")) from None
            raise self._client.error(self.response, "did not answer with valid JSON", str(error)) from None

    def _text(self) -> str:
        """The body as text. UTF-8 is tried first, as servers often name a character set that they do not use."""
        body = self.response.body
        try:
            return body.decode(json.detect_encoding(body))
        except UnicodeDecodeError:
            header = Message()
            header["Content-Type"] = self.response.headers.get("Content-Type", "")
            return body.decode(header.get_content_charset("utf-8"))

    def _refuse_errors(self) -> None:
        """Raise if the body reports an error, as some APIs do under the status 200."""
        fields = self._fields
        errors = fields.get("error") or fields.get("errors")
        denied = fields.get("ok") is False or fields.get("success") is False
        if errors or denied or fields.get("status") in ("error", "fail", "failed"):
            detail = exact_json.canonical({name: fields.get(name) for name in ("error", "errors", "message", "status")})
            raise self._client.error(self.response, f"answered {self.response.status} with an error", detail)

    def _find_records(self, name: str) -> str:
        """The path of the records: the first usual place, such as `data` or the resource's name, that has a list.

        It is "$" if the body is no object. Other candidates go to `rival_paths`. Raises if no usual place fits.
        """
        if not isinstance(self.body, dict):
            return "$"
        usual = [*(f"{parent}{each}" for parent in ("", "data.", "_embedded.") for each in (name, *_RECORDS))]
        found = {path: value_at(self.body, path) for path in usual}
        if lists := [path for path, value in found.items() if isinstance(value, list)]:
            self.rival_paths = self._rival_lists(lists, name)
            return lists[0]
        # A null stands for no records, unless something else in the page may be the records.
        objects = [path for path, value in found.items() if value and isinstance(value, dict)]
        listed = any(isinstance(value, list) and dict in map(type, value) for _, value in _nested_fields(self._fields))
        for path, value in found.items():
            if value is None and not listed and all(path.startswith(f"{each}.") for each in objects):
                return path
        raise self._client.error(self.response, "has no list of records where one is usual; name it in 'data_selector'")

    def _rival_lists(self, usual: list[str], name: str) -> list[str]:
        """The paths of other lists that could be the records, where the first of the `usual` paths is taken.

        A list with the resource's own name has no rivals, unless it is empty.
        """
        taken = value_at(self.body, usual[0])
        if taken and usual[0].rpartition(".")[2] == name:
            return []
        others = [] if taken else [field for field in self._fields if not _ABOUT_PAGING.fullmatch(field)]
        lists = {path: value_at(self.body, path) for path in (*usual, *others)}
        return [
            path for path, each in lists.items() if isinstance(each, list) and dict in map(type, each) and each != taken
        ]

    def fingerprint(self) -> int:
        """A hash of the count and a sample of this page's records, by which a repeated page is noticed."""
        spread = self.records[:: len(self.records) // _FINGERPRINTED_RECORDS + 1]
        return hash((len(self.records), repr(spread), repr(self.records[-1])))

    def edge_keys(self, key: Sequence[str]) -> list[Any] | None:
        """The key values of the page's first and last record, or None if they have none."""
        found = [value_at(record, field) for record in self.records[:1] + self.records[-1:] for field in key]
        return found if any(value not in (None, ABSENT) for value in found) else None

    def count_at(self, location: str) -> int | None:
        """The whole number at a path in the body, or in a header such as `X-Total-Count:`. None if there is none.

        Of a Content-Range such as `items 0-24/319`, it is the last number.
        """
        value = self.response.headers.get(location[:-1]) if location.endswith(":") else value_at(self.body, location)
        found = re.fullmatch(r"(?:(?:items |records )?[-\d*]+/)?([0-9]{1,18})(?:\.0+)?", str(value).strip())
        return int(found[1]) if found else None

    def page_count(self) -> int | None:
        """The API's number of pages, if one of the usual locations has it."""
        return next((count for location in _PAGE_COUNTS if (count := self.count_at(location)) is not None), None)

    def total_location(self) -> str | None:
        """The first usual location at which this page has a total of all records, if any."""
        # Only beside `next` and `previous` does `count` surely count all the records, and not this page's.
        counts = ["count"] * (self._fields.keys() >= {"next", "previous"})
        locations = [*_TOTALS, *counts, *(f"{name}:" for name in _TOTAL_HEADERS)]
        return next((location for location in locations if self.count_at(location) is not None), None)

    def link_at(self, location: str) -> Any:
        """The link to the next page at a location, or ABSENT.

        Of a link that is an object, it is the `href` or `url`.
        """
        if location == LINK_HEADER:
            links = _LINK.findall(self.response.headers.get("Link", ""))
            return next((url for url, rest in links if _REL_NEXT.search(rest)), ABSENT)
        link = value_at(self.body, location)
        return link.get("href", link.get("url", link.get("link", link))) if isinstance(link, dict) else link

    def link_location(self) -> str | None:
        """The first usual location at which this page has a link to the next one, or else a null in place of a link.

        None if the page has neither.
        """
        links = {location: self.link_at(location) for location in (*_NEXT_LINKS, LINK_HEADER)}
        for location, link in links.items():
            if isinstance(link, str) and (location == LINK_HEADER or re.match(r"https?://|[/?]|[\w./-]+\?", link)):
                return location
        return next((location for location, link in links.items() if link is None), None)

    def cursor(self) -> Cursor | None:
        """The cursor by which to ask for the next page, if this one is in Stripe's or HubSpot's form and more follow.

        Otherwise None.
        """
        if self._fields.get("has_more") is True and self.path == "data":
            if self._fields.get("object") == "list":
                return Cursor("data[-1].id", "starting_after", 100)
            if self._fields.get("object") == "search_result":
                return Cursor("next_page", "page", 100)
        # HubSpot's link is optional, and may lack the request's parameters.
        return (
            Cursor("paging.next.after", "after")
            if isinstance(value_at(self.body, "paging.next.after"), str | int)
            else None
        )

    def cursor_value(self, cursor: Cursor) -> Any:
        """This page's cursor for the next one. It is unquoted if HubSpot's link shows that it came URL-encoded."""
        value = value_at(self.body, cursor.path)
        in_link = isinstance(value, str) and f"{cursor.param}={value}" in str(value_at(self.body, "paging.next.link"))
        return unquote(value) if in_link else value

    def lacks_records(self) -> bool:
        """Whether a flag such as incomplete_results says that the API gave up on some of this page's records."""
        return any(self._flags(_LACKS_RECORDS))

    def has_more(self) -> bool | None:
        """What the page's flag such as has_more or hasNextPage says, or None if it has no such flag."""
        return max(self._flags(_HAS_MORE), default=None)

    def is_cut_short(self) -> bool:
        """Whether any flag, such as has_more, truncated or a false is_last, says that there are more records."""
        if (flag := self.has_more()) is not None:
            return flag
        anywhere = any(value is True and _HAS_MORE.fullmatch(name) for name, value in _nested_fields(self._fields))
        return anywhere or any(self._flags(_CUT_SHORT)) or not all(self._flags(_IS_LAST))

    def _flags(self, named: re.Pattern[str]) -> list[bool]:
        """The values of the page's true-or-false fields whose names fit a pattern.

        The flags of another collection in the page, which has paging of its own, are left out.
        """
        parents = self.path.split(".")
        pairs = _nested_fields(self._fields, lambda name: name in parents or bool(_ABOUT_PAGING.fullmatch(name)))
        words = [str(value).lower() for name, value in pairs if named.fullmatch(name) and type(value) in (bool, str)]
        return [word == "true" for word in words if word in ("true", "false")]

    def shows_more(self) -> bool:
        """Whether anything in the body or the headers points to a next page: a flag, a link, a token or an offset."""
        if (flag := self.has_more()) is not None:
            return flag
        pairs = (*_nested_fields(self._fields), *self.response.headers.items())
        named = any(value and value != "0" for name, value in pairs if _NAMES_NEXT.fullmatch(name))
        opaque_offset = type(offset := self._fields.get("offset")) is str and offset and not offset.isdigit()
        return bool(named or opaque_offset or self.is_cut_short() or self.link_at(LINK_HEADER) is not ABSENT)


def _nested_fields(
    fields: dict[str, Any], enters: Callable[[str], bool] = lambda _: True, depth: int = 3
) -> Iterator[tuple[str, Any]]:
    """The name and value of each field of a JSON object, and of the objects within it whose names `enters` accepts."""
    for name, value in fields.items():
        yield name, value
        if isinstance(value, dict) and depth and enters(name):
            yield from _nested_fields(value, enters, depth - 1)
