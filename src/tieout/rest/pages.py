"""What one response holds: its records, its total, and where the next page is."""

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
_HOLDERS = ("", "meta.", "pagination.", "meta.pagination.", "paging.", "page.")
_TOTALS = [
    f"{holder}{name}"
    for holder in _HOLDERS
    for name in ("total", "total_count", "totalCount", "total_items", "totalItems", "total_results", "totalResults")
] + ["totalSize", "page.totalElements", "totalElements", "@odata.count"]
_TOTAL_HEADERS = ("X-Total-Count", "X-Total", "Total-Count", "X-WP-Total", "Content-Range")
_PAGE_COUNTS = [
    f"{holder}{name}"
    for holder in _HOLDERS
    for name in ("total_pages", "totalPages", "page_count", "pageCount", "num_pages", "last_page", "pages")
] + ["X-Total-Pages:", "X-WP-TotalPages:", "X-Page-Count:"]
_ABOUT_PAGING = re.compile(r"(?i).*(?:meta|pag|link|cursor|info).*")
_HAS_MORE = re.compile(r"(?i)has_?(?:more|next)(?:_?page)?")
_CUT_SHORT = re.compile(r"(?i)more|more_\w+|(?:is_?)?truncated|exceededTransferLimit")
# Unlike those, these say that records are missing from this page, and that no later page has them.
_LACKS_RECORDS = re.compile(r"(?i)(?:is_?)?(?:incomplete|partial)(?:_?(?:results?|search|data|response))?|timed_?out")
_IS_LAST = re.compile(r"(?i)(?:is_?)?last(?:_?page)?|done|end_of_stream")
_NAMES_NEXT = re.compile(
    r"(?i)(?:@odata\.|x-)?(?:next[-_]?(?:page|records)?|continuation)[-_]?(?:ur[il]|link|cursor|token|offset|marker)?"
)
_LINK = re.compile(r'<([^>]*)>((?:[^<"]|"[^"]*")*)')
_REL_NEXT = re.compile(r'(?i);\s*rel\s*=\s*(?:next\b|"(?:[^"]*\s)?next[\s"])')
_STEP = re.compile(r"\.?(?:\[(-?\d+)\]|([^.\[]+))")
_MARKED_RECORDS = 20


def at(value: Any, path: str) -> Any:
    """What stands at a path such as links.next or data[-1].id, or ABSENT."""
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
    """The `first` page of a resource shows where the others have their records."""

    def __init__(self, response: Response, client: Client, name: str, path: str | None, first: "Page | None") -> None:
        self.response, self._client = response, client
        self.body = self._decoded()
        self._fields = self.body if isinstance(self.body, dict) else {}
        self.rival_paths: list[str] = []  # other lists that could as well be the records
        self._refuse_errors()
        self.path: str = first.path if first else path or self._find_records(name)
        found = at(self.body, self.path)
        if found is None or found is ABSENT:
            # An API may leave out an empty list. One that says something else in its place has failed.
            news = self._fields.keys() - (first._fields if first else ())
            strange = news if found is ABSENT else any(self._fields[each] for each in news & {"message", "detail"})
            found = ABSENT if strange or (found is ABSENT and not first) else []
        if not isinstance(found, list):
            raise client.error(response, f"has no list of records{f' at {self.path!r}' * (self.path != '$')}")
        if set(map(type, found)) - {dict}:
            raise client.error(response, "has a record that is not a JSON object")
        self.records: list[dict[str, Any]] = found

    def _decoded(self) -> Any:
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
        """UTF-8 comes first, as servers often name a character set that they do not use."""
        body = self.response.body
        try:
            return body.decode(json.detect_encoding(body))
        except UnicodeDecodeError:
            header = Message()
            header["Content-Type"] = self.response.headers.get("Content-Type", "")
            return body.decode(header.get_content_charset("utf-8"))

    def _refuse_errors(self) -> None:
        fields = self._fields
        said = fields.get("error") or fields.get("errors")
        denied = fields.get("ok") is False or fields.get("success") is False
        if said or denied or fields.get("status") in ("error", "fail", "failed"):
            told = exact_json.canonical({name: fields.get(name) for name in ("error", "errors", "message", "status")})
            raise self._client.error(self.response, f"answered {self.response.status} with an error", told)

    def _find_records(self, name: str) -> str:
        if not isinstance(self.body, dict):
            return "$"
        usual = [*(f"{holder}{each}" for holder in ("", "data.", "_embedded.") for each in (name, *_RECORDS))]
        found = {path: at(self.body, path) for path in usual}
        if lists := [path for path, value in found.items() if isinstance(value, list)]:
            self.rival_paths = self._rivals(lists, name)
            return lists[0]
        # A null stands for no records, unless something else in the page may be the records.
        objects = [path for path, value in found.items() if value and isinstance(value, dict)]
        listed = any(isinstance(value, list) and dict in map(type, value) for _, value in _leaves(self._fields))
        for path, value in found.items():
            if value is None and not listed and all(path.startswith(f"{each}.") for each in objects):
                return path
        raise self._client.error(self.response, "has no list of records where one is usual; name it in 'data_selector'")

    def _rivals(self, usual: list[str], name: str) -> list[str]:
        """The first of the `usual` lists is taken. One with the resource's own name is beyond doubt, unless empty."""
        taken = at(self.body, usual[0])
        if taken and usual[0].rpartition(".")[2] == name:
            return []
        others = [] if taken else [field for field in self._fields if not _ABOUT_PAGING.fullmatch(field)]
        lists = {path: at(self.body, path) for path in (*usual, *others)}
        return [
            path for path, each in lists.items() if isinstance(each, list) and dict in map(type, each) and each != taken
        ]

    def mark(self) -> int:
        """The same for pages with the same records."""
        spread = self.records[:: len(self.records) // _MARKED_RECORDS + 1]
        return hash((len(self.records), repr(spread), repr(self.records[-1])))

    def keys(self, key: Sequence[str]) -> list[Any] | None:
        """Those of the first and the last record, if they have any."""
        found = [at(record, field) for record in self.records[:1] + self.records[-1:] for field in key]
        return found if any(value not in (None, ABSENT) for value in found) else None

    def count_at(self, place: str) -> int | None:
        """The number at a path, or in a header if the place ends with a colon."""
        value = self.response.headers.get(place[:-1]) if place.endswith(":") else at(self.body, place)
        found = re.fullmatch(r"(?:(?:items |records )?[-\d*]+/)?([0-9]{1,18})(?:\.0+)?", str(value).strip())
        return int(found[1]) if found else None

    def page_count(self) -> int | None:
        """The number of pages, where one of the usual places has it."""
        return next((count for place in _PAGE_COUNTS if (count := self.count_at(place)) is not None), None)

    def total_place(self) -> str | None:
        # Only beside `next` and `previous` does `count` surely count all the records, and not this page's.
        counts = ["count"] * (self._fields.keys() >= {"next", "previous"})
        places = [*_TOTALS, *counts, *(f"{name}:" for name in _TOTAL_HEADERS)]
        return next((place for place in places if self.count_at(place) is not None), None)

    def link_at(self, place: str) -> Any:
        if place == LINK_HEADER:
            links = _LINK.findall(self.response.headers.get("Link", ""))
            return next((url for url, rest in links if _REL_NEXT.search(rest)), ABSENT)
        link = at(self.body, place)
        return link.get("href", link.get("url", link.get("link", link))) if isinstance(link, dict) else link

    def link_place(self) -> str | None:
        """Where this page has a next link, or else says that there is none."""
        links = {place: self.link_at(place) for place in (*_NEXT_LINKS, LINK_HEADER)}
        for place, link in links.items():
            if isinstance(link, str) and (place == LINK_HEADER or re.match(r"https?://|[/?]|[\w./-]+\?", link)):
                return place
        return next((place for place, link in links.items() if link is None), None)

    def cursor(self) -> Cursor | None:
        """The cursor of a page in Stripe's or HubSpot's form, if more pages follow."""
        if self._fields.get("has_more") is True and self.path == "data":
            if self._fields.get("object") == "list":
                return Cursor("data[-1].id", "starting_after", 100)
            if self._fields.get("object") == "search_result":
                return Cursor("next_page", "page", 100)
        # HubSpot's link is optional, and may lack the request's parameters.
        return (
            Cursor("paging.next.after", "after") if isinstance(at(self.body, "paging.next.after"), str | int) else None
        )

    def cursor_value(self, cursor: Cursor) -> Any:
        """HubSpot gives some cursors ready for a URL, as its link then shows."""
        value = at(self.body, cursor.path)
        in_link = isinstance(value, str) and f"{cursor.param}={value}" in str(at(self.body, "paging.next.link"))
        return unquote(value) if in_link else value

    def lacks_records(self) -> bool:
        """Whether a flag such as incomplete_results says that the API gave up on some of this page's records."""
        return any(self._flags(_LACKS_RECORDS))

    def has_more(self) -> bool | None:
        """What a flag such as has_more says."""
        return max(self._flags(_HAS_MORE), default=None)

    def is_cut_short(self) -> bool:
        """Whether any flag says that there are more records."""
        if (flag := self.has_more()) is not None:
            return flag
        anywhere = any(value is True and _HAS_MORE.fullmatch(name) for name, value in _leaves(self._fields))
        return anywhere or any(self._flags(_CUT_SHORT)) or not all(self._flags(_IS_LAST))

    def _flags(self, named: re.Pattern[str]) -> list[bool]:
        """Not those of another collection in the page, which has paging of its own."""
        around = self.path.split(".")
        leaves = _leaves(self._fields, lambda name: name in around or bool(_ABOUT_PAGING.fullmatch(name)))
        words = [str(value).lower() for name, value in leaves if named.fullmatch(name) and type(value) in (bool, str)]
        return [word == "true" for word in words if word in ("true", "false")]

    def shows_more(self) -> bool:
        """Whether anything at all speaks of a next page."""
        if (flag := self.has_more()) is not None:
            return flag
        leaves = (*_leaves(self._fields), *self.response.headers.items())
        named = any(value and value != "0" for name, value in leaves if _NAMES_NEXT.fullmatch(name))
        opaque_offset = type(offset := self._fields.get("offset")) is str and offset and not offset.isdigit()
        return bool(named or opaque_offset or self.is_cut_short() or self.link_at(LINK_HEADER) is not ABSENT)


def _leaves(
    fields: dict[str, Any], enters: Callable[[str], bool] = lambda _: True, depth: int = 3
) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        yield name, value
        if isinstance(value, dict) and depth and enters(name):
            yield from _leaves(value, enters, depth - 1)
