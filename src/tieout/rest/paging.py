"""Going through a resource's pages, and noticing where that may not have given every record."""

from collections.abc import Iterator
from typing import Any

from tieout.model.assumptions import Assumption
from tieout.model.errors import TieoutError
from tieout.model.wording import counted
from tieout.rest import urls
from tieout.rest.client import Client
from tieout.rest.endpoints import Paginator, Resource
from tieout.rest.pages import ABSENT, LINK_HEADER, Cursor, Page, at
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
_NAME_IT = "name the paginator, or single_page"


class Walk:
    def __init__(self, base_url: str, resource: Resource, client: Client) -> None:
        self._resource, self._client = resource, client
        self._how = how = resource.paginator or Paginator(type="auto")
        since = resource.incremental
        params = resource.params | ({since.param: since.initial_value} if since.param else {})
        self._start = urls.with_params(
            urls.below(base_url, resource.name if resource.path is None else resource.path), params
        )
        self._counts = how.type in ("page_number", "offset")
        self._key = resource.primary_key or ("id",)
        self._first: Page | None = None
        self._link_place = {"json_link": how.next_url_path, "auto": None}.get(how.type, LINK_HEADER)
        self._total_place = f"{how.total_header}:" if how.total_header else how.total_path or None
        self._pages_place = how.total_pages_path
        if how.type == "page_number" and "page" in str(how.total_path).rpartition(".")[2].lower():
            self._total_place, self._pages_place = None, str(how.total_path)
        self._totals: dict[int, None] = {}
        self._page_totals: dict[int, None] = {}
        self._page_count: int | None = None  # found in a usual place, so it only checks the read
        self._sizes: list[int] = []
        self._marks: dict[int, int] = {}
        self._step: Any = ABSENT  # the latest link or cursor
        self._cursor: Cursor | None = None  # detected, under the paginator auto
        self._end: Assumption | None = None  # where only an empty page marks it
        self._end_is_stated = False  # by a flag or a count of pages
        self._lacks_records = False  # a page has said so
        self.received = 0
        self.ended = False
        self.doubts: list[str] = []
        self._tried_past_the_end = 0

    @property
    def pages(self) -> int:
        return sum(map(bool, self._sizes))

    @property
    def total(self) -> int | None:
        """The API's own count of its records."""
        total = next(iter(self._totals), None)
        # dlt takes a total_path for a count of pages, so under page_number it may be one.
        named = self._how.type == "page_number" and self._how.total_path
        if named and total is not None and total < self.received and (total == self.pages or not self.ended):
            return None
        return total

    def __iter__(self) -> Iterator[Page]:
        """Once the last page is given, `ended` is set."""
        url: str | None = self._first_url()
        asked, keys, alike = {hash(url)}, None, 0
        while url and (page := self._fetch(url)):
            number = len(self._sizes) + 1
            if page.records and (earlier := self._marks.setdefault(page.mark(), number)) != number:
                # Past the end, some APIs give the last page again. The cursor 0 may mean both the end and the start.
                if not (self._counted_out() or self._read_all_pages() or (earlier == 1 and str(self._step) == "0")):
                    self.doubts.append(f"page {number:,} repeats page {earlier:,}, so paging stopped there")
                break
            self._tally(page)
            url = self._next_url(page)
            keys, earlier_keys = page.keys(self._key), keys
            alike = alike + 1 if keys and keys == earlier_keys else 1
            if url and hash(url) in asked:
                if page.records or page.has_more() or url != page.response.url:
                    self.doubts.append(f"page {number:,} leads back to a page that was read: paging goes in a loop")
                url = None
            elif limit := self._limit_reached(alike, more=bool(url)):
                self.doubts.append(f"paging stopped after {limit}")
                url = None
            elif not url:
                self._judge_last(page)
            asked.add(hash(url))
            self.ended = not url or self._counted_out()
            yield page
        self.ended = True
        if not self.doubts and self.total != self.received:
            self._look_for_other_pages()
        if self._counts and not (self.doubts or self._end_is_stated or self._totals or self._page_totals):
            self._look_past_the_end()

    def _limit_reached(self, alike: int, *, more: bool) -> str | None:
        number = len(self._sizes)
        if number >= MOST_EMPTY_PAGES and not any(self._sizes[-MOST_EMPTY_PAGES:]):
            return f"{MOST_EMPTY_PAGES:,} empty pages in a row"
        if alike >= MOST_ALIKE_PAGES:  # a field such as the time of the request hides that they repeat
            return f"{alike:,} pages in a row with the same keys"
        return f"the limit of {MOST_PAGES:,} pages" if more and number >= MOST_PAGES else None

    def _look_for_other_pages(self) -> None:
        """The pages have ended, and no total shows that they were all."""
        how, read = self._how, self.pages if self._counts else len(self._sizes)
        if self.received and (self._page_count or 0) > read:
            self.doubts.append(f"the API counts {self._page_count:,} pages, and gave {read:,}; see to the paginator")
        elif how.type == "page_number" and how.base_page == 1 and not (self._totals or self._page_totals):
            page = self._peek(urls.with_params(self._counted_url(), {how.page_param: 0}))
            if page and page.records and not self._was_read(page):
                self.doubts.append(f"{how.page_param} 0 has other records, which were not read; set 'base_page' to 0")

    def _look_past_the_end(self) -> None:
        """An API that filters after it pages can give an empty page, or none, before its last."""
        empty = bool(self._sizes) and not self._sizes[-1]
        sizes, stated = [size for size in self._sizes if size], self._how.stop_after_empty_page
        uneven = len(set(sizes[:-1])) > 1 or (len(sizes) > 1 and sizes[-1] > sizes[0])
        asked_size = self._how.limit if self._how.type == "offset" else self._how.page_size
        ends_full = bool(sizes) and sizes[-1] == (sizes[0] if sizes[1:] else asked_size)
        each_of = PAGES_PAST_A_FILTER if (uneven or ends_full) and not stated else 0
        for ahead in sorted({*PAGES_PAST_THE_END, *range(1, each_of + 1)}):
            page = self._peek(self._counted_url(ahead - (empty and self._how.type == "page_number")))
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
        """An API that counts from 1 may take page 0 for its first page, its last, or all of them."""
        assert self._first
        same_start = page.records[:1] == self._first.records[:1]
        same_keys = (keys := page.keys(self._key)) is not None and keys == self._first.keys(self._key)
        return same_start or same_keys or page.mark() in self._marks

    def _fetch(self, url: str) -> Page | None:
        """None past the end, which an API that is paged by counting may answer with an error."""
        if self._counted_out():
            return self._peek(url)
        response = self._client.get(url)
        if response.status in (400, 422) and self._how.type == "auto" and not self._sizes and url != self._start:
            response = self._client.get(self._start)  # it refuses the page size that tieout added, as Stripe does
        if 200 <= response.status < 300:
            return self._page(response)
        if 400 <= response.status < 500 and self._read_all_pages():
            return None
        if not (self._counts and self._sizes and response.status in (404, 416)):
            raise self._client.refusal(response)
        if not (self._totals or self._last_was_short()):
            self.doubts.append(
                f"page {len(self._sizes) + 1:,} was not found, and nothing shows that it is past the end"
            )
        return None

    def _peek(self, url: str) -> Page | None:
        """A page that should not exist."""
        response = self._client.get(url, once=True)
        if response.is_throttled and (response := self._client.get(url)).is_throttled:  # it says nothing of the page
            raise self._client.refusal(response)
        try:
            return self._page(response) if 200 <= response.status < 300 else None
        except TieoutError:
            return None

    def _page(self, response: Response) -> Page:
        page = Page(response, self._client, self._resource.name, self._resource.data_selector, self._first)
        self._first = self._first or page
        return page

    def _tally(self, page: Page) -> None:
        if page.records and self._how.total_path is not False:
            self._page_count = page.page_count()
        self._sizes.append(len(page.records))
        self.received += len(page.records)
        if page.lacks_records() and not self._lacks_records:
            self._lacks_records = True
            self.doubts.append(f"the read is incomplete: page {len(self._sizes):,} says that it lacks some results")
        self._end_is_stated = page.has_more() is False or self._page_count is not None
        if self._how.total_path is None and not self._total_place:
            self._total_place = page.total_place()
        for place, seen in ((self._total_place, self._totals), (self._pages_place, self._page_totals)):
            # A page past the end often counts 0.
            if place and (count := page.count_at(place)) is not None and (count or page.records or not seen):
                if len(seen) == 1 and count not in seen:
                    self.doubts.append(f"the read was unstable: the total went from {next(iter(seen)):,} to {count:,}")
                seen[count] = None

    def _counted_out(self) -> bool:
        if not (self._counts and self._totals):
            return False
        total = next(reversed(self._totals))
        return total == self.received or (self._how.type == "page_number" and total == len(self._sizes) < self.received)

    def _read_all_pages(self) -> bool:
        return self._counts and self._page_count == len(self._sizes)

    def _last_was_short(self) -> bool:
        return self._sizes[-1] < self._sizes[0]

    def _first_url(self) -> str:
        if self._counts:
            return self._counted_url()
        if self._how.type == "auto" and not urls.has_param(self._start, "per_page"):
            return urls.with_params(self._start, {"per_page": 100})
        return self._start

    def _counted_url(self, ahead: int = 0) -> str:
        how = self._how
        # The offset goes by what came, as an API may give fewer records than were asked for.
        params: dict[str, Any] = {how.offset_param: self.received + ahead * how.limit, how.limit_param: how.limit}
        if how.type == "page_number":
            params = {how.page_param: how.base_page + len(self._sizes) + ahead}
            params |= {how.page_size_param: how.page_size} if how.page_size else {}
        return urls.with_params(self._start, params)

    def _next_url(self, page: Page) -> str | None:
        how = self._how
        if self._counts:
            if self._page_totals:
                return self._counted_url() if len(self._sizes) < next(reversed(self._page_totals)) else None
            # A total may be capped, so one page more is asked for unless the last was short.
            done = not page.records or page.has_more() is False or (self._counted_out() and self._last_was_short())
            return None if done else self._counted_url()
        if how.type == "single_page":
            return None
        if how.type == "auto" and not self._sizes[1:]:
            self._cursor = page.cursor()
        return self._url_by_cursor(page, self._cursor) if self._cursor else self._url_by_step(page)

    def _url_by_step(self, page: Page) -> str | None:
        """By the link or cursor that the paginator names, or by a link in a usual place."""
        how = self._how
        if how.type == "auto":
            self._link_place = page.link_place() or self._link_place
        place = how.cursor_path if how.type == "cursor" else self._link_place
        if place is None:
            return None
        self._step = step = at(page.body, place) if how.type == "cursor" else page.link_at(place)
        if step is ABSENT or step is None or step is False or step == "" or page.has_more() is False:
            return None
        if how.type == "cursor" and isinstance(step, str | int):
            return urls.with_params(self._start, {how.cursor_param: step})
        if not isinstance(step, str):
            raise self._client.error(page.response, f"has no link or cursor at {place!r}", repr(step))
        return urls.linked(page.response.url, step)

    def _url_by_cursor(self, page: Page, cursor: Cursor) -> str | None:
        self._step = step = page.cursor_value(cursor)
        if page.has_more() is False or type(step) not in (str, int) or step == "":
            return None
        size = {"limit": cursor.page_size} if cursor.page_size and not urls.has_param(self._start, "limit") else {}
        return urls.with_params(self._start, {**size, cursor.param: step})

    def _judge_last(self, page: Page) -> None:
        if self._page_totals and self._sizes[0] and self.pages < len(self._sizes):
            self.doubts.append(f"the API counts {len(self._sizes):,} pages, of which {self.pages:,} had records")
        if page.is_cut_short() if self._counts else page.shows_more():
            advice = _NAME_IT if self._how.type == "auto" else "see to the paginator"
            self.doubts.append(f"the last page that was read speaks of a next one; {advice}")
        elif page.has_more() is None and self.total != self.received and self._page_count != 1:
            if self._link_place is None and not self._cursor:
                self.doubts.append(f"one page was read, and nothing shows that it is the only one; {_NAME_IT}")
            elif self._is_full_with_no_step():
                self.doubts.append(
                    "one page was read, which looks full and has no link or cursor where the paginator expects one;"
                    " see to the paginator, or name single_page"
                )

    def _is_full_with_no_step(self) -> bool:
        """An API's only page often has no link at all. But so has the first of many, under the wrong paginator."""
        if self._counts or self._how.type == "single_page" or self._step is not ABSENT or self._sizes[1:]:
            return False
        size = self.received
        return size in _PAGE_SIZES or (size > 0 and size % 50 == 0)

    def assumptions(self) -> list[Assumption]:
        """What was chosen because endpoints.json does not say: the paging, its end, and the place of the records."""
        found = [self._end] if self._end else []
        if self._how.type == "auto":
            paged = self._cursor or self._link_place
            evidence = "the pages have it there" if paged else "the first page has no usual link or cursor"
            found.append(Assumption(subject="paging", choice=self._style(), evidence=evidence, option="paginator"))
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

    def _style(self) -> str:
        how = self._how
        if self._cursor:
            return f"paged by the cursor at {self._cursor.path!r} (detected)"
        link = f"{self._link_place}" if self._link_place == LINK_HEADER else f"the next link at {self._link_place!r}"
        return {
            "page_number": f"paged by number, from {how.page_param} {how.base_page}",
            "offset": "paged by offset",
            "cursor": f"paged by the cursor at {how.cursor_path!r}",
            "single_page": "not paged",
            "auto": f"paged by {link} (detected)" if self._link_place else "no paging detected",
        }.get(how.type, f"paged by {link}")

    def learned(self) -> str:
        """How the API pages, and whether it gives a total."""
        style = self._style()
        place = self._total_place or ""
        where = f"in the header {place[:-1]}" if place.endswith(":") else f"at {place!r}"
        if self.total is not None:
            return f"{style}; its total, {where}, is {self.total:,}"
        if self._page_totals or self._totals:
            return f"{style}; it counts its pages, but gives no total of records"
        tried = f", and {counted(self._tried_past_the_end, 'page')} past its end had no records"
        return f"{style}; it gives no total" + f" {where}" * bool(place) + tried * bool(self._tried_past_the_end)
