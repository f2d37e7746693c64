"""An OData service on loopback that replays pages from disk, at next to no cost."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

CLOSING = b"}}"


@contextmanager
def replay(metadata: bytes, pages: Sequence[Path], rows: int) -> Iterator[str]:
    """Gives the server's URL. Every query gets the same pages, with their count if it asks."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            target = urlsplit(self.path)
            if target.path.endswith("$metadata"):
                self.begin("application/xml", len(metadata))
                self.wfile.write(metadata)
                return
            query = parse_qs(target.query)
            number = int(query.get("$skiptoken", ["0"])[0])
            members = [f',"__count":"{rows}"'] if "$inlinecount" in query else []
            if number + 1 < len(pages):
                link = f"http://{self.headers['Host']}{target.path}?$skiptoken={number + 1}"
                members.append(f',"__next":"{link}"')
            ending = "".join(members).encode() + CLOSING
            length = pages[number].stat().st_size - len(CLOSING)
            self.begin("application/json", length + len(ending))
            with pages[number].open("rb") as page:
                self.connection.sendfile(page, count=length)
            self.wfile.write(ending)

        def begin(self, content_type: str, length: int) -> None:
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(length))
            self.end_headers()

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
