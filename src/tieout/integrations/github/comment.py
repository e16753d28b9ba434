"""The one comment that a check keeps on a pull request."""

import hashlib
import itertools
import json
import os
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

_AUTHOR = "github-actions[bot]"
_PAGE = 100


def keep_up_to_date(report: str, config: str, token: str) -> str | None:
    """What went wrong, if anything. Without a pull request there is nothing to do."""
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if not (number := (event.get("pull_request") or {}).get("number")):
        return None
    issues = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    check = [os.environ.get("GITHUB_WORKFLOW"), os.environ.get("GITHUB_JOB"), config]
    if matrix := json.loads(os.environ.get("TIEOUT_MATRIX") or "null"):  # its jobs all have one name
        check.append(matrix)
    marker = f"<!-- tieout {hashlib.sha256(json.dumps(check).encode()).hexdigest()[:16]} -->"
    comments, body = f"{issues}/{number:d}/comments", {"body": f"{marker}\n{report}"}
    try:
        if own := _find(comments, marker, token):
            _ask("PATCH", f"{issues}/comments/{own:d}", token, body)
        else:
            _ask("POST", comments, token, body)
    except HTTPError as error:
        hint = "; it needs 'pull-requests: write', which a fork does not get" * (error.code in (403, 404))
        if error.headers.get("retry-after") or error.headers.get("x-ratelimit-remaining") == "0":
            hint = "; its rate limit was reached"
        return f"GitHub answered {error.code}{hint}"
    except Exception as error:
        return f"GitHub gave no answer that could be used ({type(error).__name__})"
    return None


def _find(comments: str, marker: str, token: str) -> int | None:
    for number in itertools.count(1):
        page = _ask("GET", f"{comments}?per_page={_PAGE}&page={number}", token)
        for comment in page:  # anyone can write the marker
            if (comment["user"] or {}).get("login") == _AUTHOR and comment["body"].startswith(marker):
                return int(comment["id"])
        if len(page) < _PAGE:
            break
    return None


def _ask(method: str, url: str, token: str, body: Any = None) -> Any:
    headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json", "User-Agent": "tieout"}
    request = Request(url, body and json.dumps(body).encode(), headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    with urlopen(request, timeout=30) as response:
        return json.load(response)
