"""Paging through a resource, and noticing where that may not have given every record."""

from collections.abc import Iterator
from typing import Any

from tieout.model.assumptions import Assumption
from tieout.model.errors import TieoutError
from tieout.model.wording import counted
from tieout.rest import urls
from tieout.rest.client import Client
from tieout.rest.endpoints import Paginator, Resource
from tieout.rest.pages import ABSENT, LINK_HEADER, Cursor, Page, value_at
from tieout.rest.transport import Response

MOST_PAGES = 1_000_000
MOST_EMPTY_PAGES = 1000  # in a row
MOST_ALIKE_PAGES = 100  # in a row, with the same keys
# Where nothing but an empty page says that the records have ended, pages this far beyond it are tried.
PAGES_PAST_THE_END = (1, 2, 3, *(2**n for n in range(2, 11)))
PAGES_PAST_A_FILTER = 100  # and each of this many, if the last page was full or the pages were of uneven length
_PAGE_SIZES = (10, 20, 25, 30)  # and every multiple of 50
_UNEVEN = (
    "its pages are of uneven length, so an empty one may not be the last, and no total or flag confirms the end;"
    " if the API has no empty page before its end, set the paginator's 'stop_after_empty_page' to true"
)
_NAME_THE_PAGINATOR = "name the paginator, or single_page"


class Pager:
    """Iterates over a resource's pages. Afterwards, `doubts` has each reason why records may have been missed."""

    def __init__(self, base_url: str, resource: Resource, client: Client) -> None:
        self._resource, self._client = resource, client
        self._paginator = paginator = resource.paginator or Paginator(type="auto")
        since = resource.incremental
        params = resource.params | ({since.param: since.initial_value} if since.param else {})
        self._start = urls.with_params(
            urls.resource_url(base_url, resource.name if resource.path is None else resource.path), params
        )
        self._is_numbered = paginator.type in ("page_number", "offset")
        self._key = resource.primary_key or ("id",)
        self._first: Page | None = None
        self._link_location = {"json_link": paginator.next_url_path, "auto": None}.get(paginator.type, LINK_HEADER)
        self._total_location = f"{paginator.total_header}:" if paginator.total_header else paginator.total_path or None
        self._page_total_location = paginator.total_pages_path
        if paginator.type == "page_number" and "page" in str(paginator.total_path).rpartition(".")[2].lower():
            self._total_location, self._page_total_location = None, str(paginator.total_path)
        self._totals: dict[int, None] = {}  # each total of records that a page gave, in order
        self._page_totals: dict[int, None] = {}  # each total of pages, at the location that the paginator names
        self._page_count: int | None = None  # found in a usual place, so it only checks the read
        self._sizes: list[int] = []  # each page's number of records
        self._page_by_fingerprint: dict[int, int] = {}
        self._next_pointer: Any = ABSENT  # the latest link or cursor
        self._cursor: Cursor | None = None  # detected, under the paginator auto
        self._end: Assumption | None = None  # that an empty page is the end, where nothing else marks it
        self._end_is_stated = False  # by a flag or a count of pages
        self._lacks_records = False  # a page has said that some of its records are missing
        self.received = 0
        self.ended = False
        self.doubts: list[str] = []
        self._tried_past_the_end = 0

    @property
    def pages(self) -> int:
        """The number of pages so far that had records."""
        return sum(map(bool, self._sizes))

    @property
    def total(self) -> int | None:
        """The API's own count of its records, or None if it gives none."""
        total = next(iter(self._totals), None)
        # dlt takes a total_path for a count of pages, so under page_number it may be one.
        named = self._paginator.type == "page_number" and self._paginator.total_path
        if named and total is not None and total < self.received and (total == self.pages or not self.ended):
            return None
        return total

    def __iter__(self) -> Iterator[Page]:
        """Fetch each page in turn. `ended` is set by the time that the last one is given."""
        url: str | None = self._first_url()
        visited, keys, same_keys_in_a_row = {hash(url)}, None, 0
        while url and (page := self._fetch(url)):
            number = len(self._sizes) + 1
            if page.records and (earlier := self._page_by_fingerprint.setdefault(page.fingerprint(), number)) != number:
                # Past the end, some APIs give the last page again. The cursor 0 may mean both the end and the start.
                if not (
                    self._total_is_reached()
                    or self._read_all_pages()
                    or (earlier == 1 and str(self._next_pointer) == "0")
                ):
                    self.doubts.append(f"page {number:,} repeats page {earlier:,}, so paging stopped there")
                break
            self._record_page(page)
            url = self._next_url(page)
            keys, earlier_keys = page.edge_keys(self._key), keys
            same_keys_in_a_row = same_keys_in_a_row + 1 if keys and keys == earlier_keys else 1
            if url and hash(url) in visited:
                if page.records or page.has_more() or url != page.response.url:
                    self.doubts.append(f"page {number:,} leads back to a page that was read: paging goes in a loop")
                url = None
            elif limit := self._limit_reached(same_keys_in_a_row, more=bool(url)):
                self.doubts.append(f"paging stopped after {limit}")
                url = None
            elif not url:
                self._check_last_page(page)
            visited.add(hash(url))
            self.ended = not url or self._total_is_reached()
            yield page
        self.ended = True
        if not self.doubts and self.total != self.received:
            self._look_for_other_pages()
        if self._is_numbered and not (self.doubts or self._end_is_stated or self._totals or self._page_totals):
            self._look_past_the_end()

    def _limit_reached(self, same_keys_in_a_row: int, *, more: bool) -> str | None:
        """Words for the limit on paging that has been reached, or None. `more` says that a next page is known."""
        number = len(self._sizes)
        if number >= MOST_EMPTY_PAGES and not any(self._sizes[-MOST_EMPTY_PAGES:]):
            return f"{MOST_EMPTY_PAGES:,} empty pages in a row"
        if same_keys_in_a_row >= MOST_ALIKE_PAGES:  # a field such as the time of the request hides that they repeat
            return f"{same_keys_in_a_row:,} pages in a row with the same keys"
        return f"the limit of {MOST_PAGES:,} pages" if more and number >= MOST_PAGES else None

    def _look_for_other_pages(self) -> None:
        """Add a doubt if the API counts more pages than were read, or has an unread page 0.

        This is for a read that has ended without a total to show that it is whole.
        """
        paginator, read = self._paginator, self.pages if self._is_numbered else len(self._sizes)
        if self.received and (self._page_count or 0) > read:
            self.doubts.append(f"the API counts {self._page_count:,} pages, and gave {read:,}; see to the paginator")
        elif paginator.type == "page_number" and paginator.base_page == 1 and not (self._totals or self._page_totals):
            page = self._probe(urls.with_params(self._numbered_url(), {paginator.page_param: 0}))
            if page and page.records and not self._was_read(page):
                self.doubts.append(
                    f"{paginator.page_param} 0 has other records, which were not read; set 'base_page' to 0"
                )

    def _look_past_the_end(self) -> None:
        """Try page numbers or offsets beyond the first empty page, and add a doubt if one has new records.

        An API that filters after it pages can give an empty page, or none, before its last. If no records are found,
        the end is recorded as an assumption.
        """
        empty = bool(self._sizes) and not self._sizes[-1]
        sizes, stated = [size for size in self._sizes if size], self._paginator.stop_after_empty_page
        uneven = len(set(sizes[:-1])) > 1 or (len(sizes) > 1 and sizes[-1] > sizes[0])
        asked_size = self._paginator.limit if self._paginator.type == "offset" else self._paginator.page_size
        ends_full = bool(sizes) and sizes[-1] == (sizes[0] if sizes[1:] else asked_size)
        each_of = PAGES_PAST_A_FILTER if (uneven or ends_full) and not stated else 0
        for ahead in sorted({*PAGES_PAST_THE_END, *range(1, each_of + 1)}):
            page = self._probe(self._numbered_url(ahead - (empty and self._paginator.type == "page_number")))
            if page and page.records:
                if not self._was_read(page):
                    self.doubts.append("there are more records after an empty page, and they were not read")
                    return
                break
            self._tried_past_the_end += 1
        if stated:
            return
        tried = f"{counted(self._tried_past_the_end, 'later page')} had no records"
        self._end = Assumption(
            subject="paging",
            choice="the first empty page is the end",
            evidence=f"{tried}, but the pages were of uneven length" if uneven else tried,
            option="stop_after_empty_page",
        )
        if uneven:
            self._end = self._end.decisive(_UNEVEN)

    def _was_read(self, page: Page) -> bool:
        """Whether a page that was probed has records which were already read.

        An API that counts from 1 may take page 0 for its first page, its last, or all of them.
        """
        assert self._first
        same_start = page.records[:1] == self._first.records[:1]
        same_keys = (keys := page.edge_keys(self._key)) is not None and keys == self._first.edge_keys(self._key)
        return same_start or same_keys or page.fingerprint() in self._page_by_fingerprint

    def _fetch(self, url: str) -> Page | None:
        """Fetch the next page. Returns None past the end, which a numbered API may answer with an error such as 404.

        A 404 that nothing shows to be the end adds a doubt. Any other failure raises.
        """
        if self._total_is_reached():
            return self._probe(url)
        response = self._client.get(url)
        if response.status in (400, 422) and self._paginator.type == "auto" and not self._sizes and url != self._start:
            response = self._client.get(self._start)  # it refuses the page size that tieout added, as Stripe does
        if 200 <= response.status < 300:
            return self._page(response)
        if 400 <= response.status < 500 and self._read_all_pages():
            return None
        if not (self._is_numbered and self._sizes and response.status in (404, 416)):
            raise self._client.status_error(response)
        if not (self._totals or self._last_was_short()):
            self.doubts.append(
                f"page {len(self._sizes) + 1:,} was not found, and nothing shows that it is past the end"
            )
        return None

    def _probe(self, url: str) -> Page | None:
        """Ask for a page that should not exist. Returns None if the API answers with an error, or with no valid page.

        Only a request that hits the rate limit is retried, and it raises if that persists.
        """
        response = self._client.get(url, once=True)
        if response.is_throttled and (response := self._client.get(url)).is_throttled:  # it says nothing of the page
            raise self._client.status_error(response)
        try:
            return self._page(response) if 200 <= response.status < 300 else None
        except TieoutError:
            return None

    def _page(self, response: Response) -> Page:
        """Parse a response as a page of this resource.

        The first is kept, as later ones have their records where it has.
        """
        page = Page(response, self._client, self._resource.name, self._resource.data_selector, self._first)
        self._first = self._first or page
        return page

    def _record_page(self, page: Page) -> None:
        """Count a page's records, and note its totals and flags.

        A total that changes adds a doubt, and so does a flag that says that results are missing.
        """
        if page.records and self._paginator.total_path is not False:
            self._page_count = page.page_count()
        self._sizes.append(len(page.records))
        self.received += len(page.records)
        if page.lacks_records() and not self._lacks_records:
            self._lacks_records = True
            self.doubts.append(f"the read is incomplete: page {len(self._sizes):,} says that it lacks some results")
        self._end_is_stated = page.has_more() is False or self._page_count is not None
        if self._paginator.total_path is None and not self._total_location:
            self._total_location = page.total_location()
        for location, seen in ((self._total_location, self._totals), (self._page_total_location, self._page_totals)):
            # A page past the end often counts 0.
            if location and (count := page.count_at(location)) is not None and (count or page.records or not seen):
                if len(seen) == 1 and count not in seen:
                    self.doubts.append(f"the read was unstable: the total went from {next(iter(seen)):,} to {count:,}")
                seen[count] = None

    def _total_is_reached(self) -> bool:
        """Whether paging by number or offset has given as many records, or pages, as the API's total says."""
        if not (self._is_numbered and self._totals):
            return False
        total = next(reversed(self._totals))
        return total == self.received or (
            self._paginator.type == "page_number" and total == len(self._sizes) < self.received
        )

    def _read_all_pages(self) -> bool:
        """Whether paging by number or offset has given as many pages as the API's count of pages says."""
        return self._is_numbered and self._page_count == len(self._sizes)

    def _last_was_short(self) -> bool:
        """Whether the latest page had fewer records than the first."""
        return self._sizes[-1] < self._sizes[0]

    def _first_url(self) -> str:
        """The first page's URL. Under the paginator `auto`, it asks for pages of 100."""
        if self._is_numbered:
            return self._numbered_url()
        if self._paginator.type == "auto" and not urls.has_param(self._start, "per_page"):
            return urls.with_params(self._start, {"per_page": 100})
        return self._start

    def _numbered_url(self, ahead: int = 0) -> str:
        """The URL of the next page by number or offset, or of the page so many `ahead` of that."""
        paginator = self._paginator
        # The offset goes by what came, as an API may give fewer records than were asked for.
        params: dict[str, Any] = {
            paginator.offset_param: self.received + ahead * paginator.limit,
            paginator.limit_param: paginator.limit,
        }
        if paginator.type == "page_number":
            params = {paginator.page_param: paginator.base_page + len(self._sizes) + ahead}
            params |= {paginator.page_size_param: paginator.page_size} if paginator.page_size else {}
        return urls.with_params(self._start, params)

    def _next_url(self, page: Page) -> str | None:
        """The URL of the page after this one, or None if this is the last."""
        paginator = self._paginator
        if self._is_numbered:
            if self._page_totals:
                return self._numbered_url() if len(self._sizes) < next(reversed(self._page_totals)) else None
            # A total may be capped, so one page more is asked for unless the last was short.
            done = not page.records or page.has_more() is False or (self._total_is_reached() and self._last_was_short())
            return None if done else self._numbered_url()
        if paginator.type == "single_page":
            return None
        if paginator.type == "auto" and not self._sizes[1:]:
            self._cursor = page.cursor()
        return self._url_by_cursor(page, self._cursor) if self._cursor else self._url_by_pointer(page)

    def _url_by_pointer(self, page: Page) -> str | None:
        """The next page's URL, from the link or cursor that the paginator names, or from a link in a usual location.

        None if this page is the last.
        """
        paginator = self._paginator
        if paginator.type == "auto":
            self._link_location = page.link_location() or self._link_location
        location = paginator.cursor_path if paginator.type == "cursor" else self._link_location
        if location is None:
            return None
        self._next_pointer = pointer = (
            value_at(page.body, location) if paginator.type == "cursor" else page.link_at(location)
        )
        if pointer is ABSENT or pointer is None or pointer is False or pointer == "" or page.has_more() is False:
            return None
        if paginator.type == "cursor" and isinstance(pointer, str | int):
            return urls.with_params(self._start, {paginator.cursor_param: pointer})
        if not isinstance(pointer, str):
            raise self._client.error(page.response, f"has no link or cursor at {location!r}", repr(pointer))
        return urls.resolve_link(page.response.url, pointer)

    def _url_by_cursor(self, page: Page, cursor: Cursor) -> str | None:
        """The next page's URL, from a detected cursor such as Stripe's or HubSpot's. None if this page is the last."""
        self._next_pointer = pointer = page.cursor_value(cursor)
        if page.has_more() is False or type(pointer) not in (str, int) or pointer == "":
            return None
        size = {"limit": cursor.page_size} if cursor.page_size and not urls.has_param(self._start, "limit") else {}
        return urls.with_params(self._start, {**size, cursor.param: pointer})

    def _check_last_page(self, page: Page) -> None:
        """Add a doubt if the last page points to a next one, or if nothing shows that a single page is the only one."""
        if self._page_totals and self._sizes[0] and self.pages < len(self._sizes):
            self.doubts.append(f"the API counts {len(self._sizes):,} pages, of which {self.pages:,} had records")
        if page.is_cut_short() if self._is_numbered else page.shows_more():
            advice = _NAME_THE_PAGINATOR if self._paginator.type == "auto" else "see to the paginator"
            self.doubts.append(f"the last page that was read speaks of a next one; {advice}")
        elif page.has_more() is None and self.total != self.received and self._page_count != 1:
            if self._link_location is None and not self._cursor:
                self.doubts.append(
                    f"one page was read, and nothing shows that it is the only one; {_NAME_THE_PAGINATOR}"
                )
            elif self._is_full_with_no_pointer():
                self.doubts.append(
                    "one page was read, which looks full and has no link or cursor where the paginator expects one;"
                    " see to the paginator, or name single_page"
                )

    def _is_full_with_no_pointer(self) -> bool:
        """Whether the only page that was read has a usual page size, such as 100, and no link or cursor at all.

        An API's only page often has no link. But so has the first of many, under the wrong paginator.
        """
        if (
            self._is_numbered
            or self._paginator.type == "single_page"
            or self._next_pointer is not ABSENT
            or self._sizes[1:]
        ):
            return False
        size = self.received
        return size in _PAGE_SIZES or (size > 0 and size % 50 == 0)

    def assumptions(self) -> list[Assumption]:
        """What tieout chose because endpoints.json does not say: the paging, its end, and where the records are."""
        found = [self._end] if self._end else []
        if self._paginator.type == "auto":
            paged = self._cursor or self._link_location
            evidence = "the pages have it there" if paged else "the first page has no usual link or cursor"
            found.append(
                Assumption(subject="paging", choice=self._paging_style(), evidence=evidence, option="paginator")
            )
        if self._first and not self._resource.data_selector and self._first.path != "$":
            rivals = ", ".join(map(repr, self._first.rival_paths))
            records = Assumption(
                subject="records",
                choice=f"the list at {self._first.path!r}",
                evidence=f"records are also at {rivals}"
                if rivals
                else "it is the first of the usual places with a list",
                option="data_selector",
            )
            found.append(records.decisive() if rivals else records)
        return found

    def _paging_style(self) -> str:
        """Words for how the resource was paged, such as "paged by offset"."""
        paginator = self._paginator
        if self._cursor:
            return f"paged by the cursor at {self._cursor.path!r} (detected)"
        link = (
            f"{self._link_location}"
            if self._link_location == LINK_HEADER
            else f"the next link at {self._link_location!r}"
        )
        return {
            "page_number": f"paged by number, from {paginator.page_param} {paginator.base_page}",
            "offset": "paged by offset",
            "cursor": f"paged by the cursor at {paginator.cursor_path!r}",
            "single_page": "not paged",
            "auto": f"paged by {link} (detected)" if self._link_location else "no paging detected",
        }.get(paginator.type, f"paged by {link}")

    def summary(self) -> str:
        """Words for the report on how the resource was paged, and on the total that the API gives."""
        style = self._paging_style()
        location = self._total_location or ""
        where = f"in the header {location[:-1]}" if location.endswith(":") else f"at {location!r}"
        if self.total is not None:
            return f"{style}; its total, {where}, is {self.total:,}"
        if self._page_totals or self._totals:
            return f"{style}; it counts its pages, but gives no total of records"
        tried = f", and {counted(self._tried_past_the_end, 'page')} past its end had no records"
        no_total = f"it gives no total {where}" if location else "it gives no total"
        return f"{style}; {no_total}{tried if self._tried_past_the_end else ''}"
