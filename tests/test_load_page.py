"""`tieout serve` as a process, called by a program and by a real browser."""

import gzip
import io
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect
from test_browser import browser  # noqa: F401

from tieout.api.loads import SAMPLE_CONTRACT, SAMPLE_FILE

TOKEN = "a-token-for-the-tests"
HEADER = "reference,email,amount,currency,paid_on\n"
expect.set_options(timeout=60_000)


@contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "tieout", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[2]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A server with a target of its own and a token."""
    target = f"duckdb:{tmp_path_factory.mktemp('served') / 'shop.duckdb'}:payments"
    with serving(target, "--contract", SAMPLE_CONTRACT, "--token", TOKEN, "--max-upload", 1) as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        yield client


@pytest.fixture(scope="module")
def demo():
    with serving() as client:
        yield client


@pytest.fixture
def visit(browser):  # noqa: F811
    """Open a server's page, which must raise no error and ask nothing of another host."""
    page, asked, errors = browser.new_page(viewport={"width": 1100, "height": 800}), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))

    def visit(server):
        page.goto(str(server.base_url))
        return page

    yield visit
    assert (errors, [url for url in asked if page.url not in url]) == ([], [])
    page.close()


def picture(page, name):
    if folder := os.environ.get("TIEOUT_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def test_the_endpoint_loads_and_lists(own):
    params = {"target": "sqlite:other.db:t"}
    answer = own.post("/api/loads", files={"file": ("../../x.csv", SAMPLE_FILE.read_bytes())}, params=params).json()
    assert [answer[name] for name in ("verdict", "rows_in", "loaded", "balanced")] == ["review", 10, 6, True]
    assert answer["target"].endswith("shop.duckdb:payments")
    assert own.get("/api/runs").json()[0]["run"] == answer["run"]
    assert own.get(answer["rejects_url"]).text.count("PAY-") == 3
    assert own.get("/api/runs/other/rejects").status_code == 404
    described = own.get("/openapi.json").json()["components"]["schemas"]["Load"]["properties"]
    assert described.keys() == answer.keys()


def packed_parquet():
    pq.write_table(pa.table({"a": ["x" * (22 << 20)]}), file := io.BytesIO(), compression="zstd")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "status", "words"),
    [
        ("big.csv", b"x" * (1 << 20), 413, ""),
        ("packed.csv.gz", gzip.compress(b"x" * (22 << 20)), 413, "limit of 20 MB"),
        ("packed.parquet", packed_parquet(), 413, "limit of 20 MB"),
        ("shop.duckdb", b"x", 415, "upload a .csv"),
        pytest.param("long" * 60 + ".duckdb", b"x", 415, "upload a .csv", id="a long name"),
        ("empty.csv", b"", 422, "empty.csv is empty"),
        ("other.csv", b"a,b\n1,2\n", 422, "unknown column 'reference'"),
        ("broken.xlsx", b"PK", 422, "cannot read broken.xlsx"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_upload_is_refused_with_its_cause(own, name, content, status, words):
    runs = own.get("/api/runs").json()
    answer = own.post("/api/loads", files={"file": (name, content)})
    assert (answer.status_code, words in answer.text, own.get("/api/runs").json()) == (status, True, runs)


def test_the_api_needs_its_token_and_offers_no_sample_for_a_real_table(own):
    for header in ("", "Bearer wrong"):
        assert own.post("/api/loads", headers={"Authorization": header}).status_code == 401
        assert own.get("/api/runs", headers={"Authorization": header}).status_code == 401
    assert own.get("/api/sample").status_code == 404


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://example.com"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "example.com"}],
)
def test_other_sites_cannot_post(demo, headers):
    assert demo.post("/api/loads", files={"file": SAMPLE_FILE.read_bytes()}, headers=headers).status_code == 403


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--token", "short"], "at least 16"),
        (["sqlite:shop.db:t"], "both TARGET and --contract"),
        (["sqlite:shop.db:t", "--contract", "none.yml"], "cannot read none.yml"),
    ],
)
def test_it_does_not_start_unsafely(arguments, message, tieout_cli, monkeypatch):
    monkeypatch.delenv("TIEOUT_TOKEN", raising=False)
    monkeypatch.setattr("tieout.web.server._listener", lambda *_: pytest.fail("it would have listened"))
    done = tieout_cli("serve", *arguments)
    assert (done.code, message in done.err) == (2, True)


def test_the_sample_balances_and_loading_again_changes_nothing(demo, visit):
    page = visit(demo)
    expect(page.locator("#table-rows")).to_have_text("0")
    picture(page, "start")
    page.get_by_role("button", name="Load the awful sample").click()
    expect(page.locator("#table-rows")).to_have_text("6")
    assert " ".join(page.locator("#sum").inner_text().split()) == "10 rows in = 6 loaded + 3 rejected + 1 duplicate"
    colours = page.locator("#rows tbody").evaluate_all("rows => rows.map(row => getComputedStyle(row).backgroundColor)")
    assert sorted(map(colours.count, set(colours))) == [1, 3, 6]
    expect(page.locator("#rows tbody", has_text="PAY-1007").locator("li")).to_have_count(3)
    page.get_by_role("button", name="Load again").click()
    expect(page.locator("#runs tr")).to_have_count(2)
    expect(page.locator("#written")).to_contain_text("0 inserted, 0 updated, 6 unchanged")
    expect(page.locator("#table-rows")).to_have_text("6")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the rejects").click()
    assert Path(download.value.path()).read_text().count("PAY-") == 3
    picture(page, "sample")
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    picture(page, "phone")


def test_a_dropped_file_stays_text_and_an_error_is_shown(own, visit):
    page, markup = visit(own), "<img src=x onerror=alert(1)>"
    page.get_by_label("token").fill(TOKEN)
    page.get_by_role("button", name="Continue").click()
    expect(page.locator("#drop")).to_be_visible()
    expect(page.locator("#sample")).to_be_hidden()
    content = json.dumps(f"{HEADER}{markup},,1,USD,\nx,,{markup},USD,\n")
    dropped = page.evaluate_handle(
        f"() => {{ const d = new DataTransfer(); d.items.add(new File([{content}], '{markup}.csv')); return d }}"
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
    expect(page.locator("#runs")).to_contain_text(markup)
    assert (page.locator("#rows").inner_text().count(markup), page.locator("img").count()) == (4, 0)
    page.set_input_files("#file", {"name": "other.csv", "mimeType": "text/csv", "buffer": b"a,b\n1,2\n"})
    expect(page.get_by_role("alert")).to_contain_text("unknown column 'reference'")
    expect(page.locator("#result")).to_be_hidden()
    picture(page, "error")
