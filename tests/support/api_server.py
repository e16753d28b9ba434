"""A real HTTP server on loopback, which answers as a test tells it to and remembers what it was asked."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from support.helpers import text_file


@dataclass
class Request:
    path: str
    query: dict
    headers: dict
    form: dict


@dataclass
class Reply:
    body: object = None  # bytes as they are, anything else as JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        parts, form = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = Request(parts.path, dict(parse_qsl(parts.query)), dict(self.headers), dict(parse_qsl(form)))
        self.server.requests.append(request)
        reply = self.server.answer(request)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Api(ThreadingHTTPServer):
    def __init__(self, answer=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.url = answer, [], f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def sends(self, *replies):
        """These in turn, and then the last for ever."""
        start = len(self.requests)
        self.answer = lambda _: replies[min(len(self.requests) - start, len(replies)) - 1]

    def source(self, paginator=None, auth=None, **resource):
        """The source for one resource, called posts."""
        resources = [{"name": "posts", "path": "/posts", "primary_key": "id", **resource}]
        spec = {"base_url": f"{self.url}/v1", "auth": auth, "paginator": paginator, "resources": resources}
        return f"api:{text_file(json.dumps(spec), '.json')}:posts"


PAGINATORS = {
    "single_page": {"type": "single_page"},
    "page_number": {"type": "page_number", "page_param": "p", "base_page": 1, "total_pages_path": "meta.pages"},
    "offset": {"type": "offset", "limit": 10, "offset_param": "skip", "limit_param": "take", "total_path": "meta.all"},
    "json_link": {"type": "json_link", "next_url_path": "more.url"},
    "cursor": {"type": "cursor", "cursor_path": "meta.after", "cursor_param": "after"},
    "header_link": {"type": "header_link"},
}


def paged(records, style, request, size=10):
    """The page that a request asks for, as the paginator of that name expects it."""
    if style == "single_page":
        return records
    asked = request.query
    start = (int(asked["p"]) - 1) * size if "p" in asked else int(asked.get("skip") or asked.get("after") or 0)
    page, end = records[start : start + size], start + size if start + size < len(records) else None
    link = end and f"http://{request.headers['Host']}{request.path}?skip={end}"
    if style == "header_link":
        return Reply(page, headers={"Link": f'<{request.path}>; rel="first"' + f', <{link}>; rel="next"' * bool(link)})
    envelope = {
        "page_number": {"meta": {"pages": -(-len(records) // size)}},
        "offset": {"meta": {"all": len(records)}},
        "json_link": {"more": {"url": link}},
        "cursor": {"meta": {"after": end and str(end)}},
    }
    return {"data": page, **envelope[style]}
