"""Going through a resource's pages, and noticing where that may not have given every record."""

from collections.abc import Iterator
from typing import Any

from tieout.model.errors import TieoutError
from tieout.sources.rest import urls
from tieout.sources.rest.client import Client
from tieout.sources.rest.endpoints import Paginator, Resource
from tieout.sources.rest.pages import ABSENT, LINK_HEADER, Page, at

MOST_EMPTY_PAGES = 1000  # in a row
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
        self._first: Page | None = None
        self._link_place = {"json_link": how.next_url_path, "auto": None}.get(how.type, LINK_HEADER)
        self._total_place = f"{how.total_header}:" if how.total_header else how.total_path or None
        self._pages_place = how.total_pages_path
        if how.type == "page_number" and "page" in str(how.total_path).rpartition(".")[2].lower():
            self._total_place, self._pages_place = None, str(how.total_path)
        self._totals: dict[int, None] = {}
        self._page_totals: dict[int, None] = {}
        self._sizes: list[int] = []
        self.received = 0
        self.ended = False
        self.doubts: list[str] = []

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
        asked, marks = {hash(url)}, dict[int, int]()
        while url and (page := self._fetch(url)):
            number = len(self._sizes) + 1
            if page.records and (earlier := marks.setdefault(page.mark(), number)) != number:
                if not self._counted_out():  # past the end, some APIs give the last page again
                    self.doubts.append(f"page {number:,} repeats page {earlier:,}, so paging stopped there")
                break
            self._tally(page)
            url = self._next_url(page)
            if url and hash(url) in asked:
                if page.records or page.has_more() or url != page.response.url:
                    self.doubts.append(f"page {number:,} leads back to a page that was read: paging goes in a loop")
                url = None
            elif number >= MOST_EMPTY_PAGES and not any(self._sizes[-MOST_EMPTY_PAGES:]):
                self.doubts.append(f"paging stopped after {MOST_EMPTY_PAGES:,} empty pages in a row")
                url = None
            elif not url:
                self._judge_last(page)
            asked.add(hash(url))
            self.ended = not url or self._counted_out()
            yield page
        self.ended = True

    def _fetch(self, url: str) -> Page | None:
        """None past the end, which an API that is paged by counting may answer with an error."""
        just_checking = self._counted_out()
        response = self._client.get(url, once=just_checking)
        if 200 <= response.status < 300:
            try:
                page = Page(response, self._client, self._resource.name, self._resource.data_selector, self._first)
            except TieoutError:
                if just_checking:
                    return None
                raise
            self._first = self._first or page
            return page
        if just_checking:
            return None
        if not (self._counts and self._sizes and response.status in (404, 416)):
            raise self._client.refusal(response)
        if not (self._totals or self._last_was_short()):
            self.doubts.append(
                f"page {len(self._sizes) + 1:,} was not found, and nothing shows that it is past the end"
            )
        return None

    def _tally(self, page: Page) -> None:
        self._sizes.append(len(page.records))
        self.received += len(page.records)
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

    def _last_was_short(self) -> bool:
        return self._sizes[-1] < self._sizes[0]

    def _first_url(self) -> str:
        if self._counts:
            return self._counted_url()
        if self._how.type == "auto" and not urls.has_param(self._start, "per_page"):
            return urls.with_params(self._start, {"per_page": 100})
        return self._start

    def _counted_url(self) -> str:
        how = self._how
        # The offset goes by what came, as an API may give fewer records than were asked for.
        params: dict[str, Any] = {how.offset_param: self.received, how.limit_param: how.limit}
        if how.type == "page_number":
            params = {how.page_param: how.base_page + len(self._sizes)}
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
        if how.type == "auto":
            self._link_place = page.link_place() or self._link_place
        place = how.cursor_path if how.type == "cursor" else self._link_place
        if place is None:
            return None
        step = at(page.body, place) if how.type == "cursor" else page.link_at(place)
        if step is ABSENT or step is None or step is False or step == "" or page.has_more() is False:
            return None
        if how.type == "cursor" and isinstance(step, str | int):
            return urls.with_params(self._start, {how.cursor_param: step})
        if not isinstance(step, str):
            raise self._client.error(page.response, f"has no link or cursor at {place!r}", repr(step))
        return urls.linked(page.response.url, step)

    def _judge_last(self, page: Page) -> None:
        if self._page_totals and self._sizes[0] and self.pages < len(self._sizes):
            self.doubts.append(f"the API counts {len(self._sizes):,} pages, of which {self.pages:,} had records")
        if page.has_more() if self._counts else page.shows_more():
            advice = _NAME_IT if self._how.type == "auto" else "see to the paginator"
            self.doubts.append(f"the last page that was read speaks of a next one; {advice}")
        elif self._link_place is None and page.has_more() is None and self.total != self.received:
            self.doubts.append(f"one page was read, and nothing shows that it is the only one; {_NAME_IT}")

    def learned(self) -> str:
        """How the API pages, and whether it gives a total."""
        how = self._how
        link = f"{self._link_place}" if self._link_place == LINK_HEADER else f"the next link at {self._link_place!r}"
        style = {
            "page_number": f"paged by number, from {how.page_param} {how.base_page}",
            "offset": "paged by offset",
            "cursor": f"paged by the cursor at {how.cursor_path!r}",
            "single_page": "not paged",
            "auto": f"paged by {link} (detected)" if self._link_place else "no paging detected",
        }.get(how.type, f"paged by {link}")
        place = self._total_place or ""
        where = f"in the header {place[:-1]}" if place.endswith(":") else f"at {place!r}"
        if self.total is not None:
            return f"{style}; its total, {where}, is {self.total:,}"
        if self._page_totals or self._totals:
            return f"{style}; it counts its pages, but gives no total of records"
        return f"{style}; it gives no total" + f" {where}" * bool(place)
