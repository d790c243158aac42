"""A hub on 127.0.0.1 that speaks the real one's protocol, and misbehaves to order."""

import hashlib
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from user_files import WEB_PAGE

COMMIT = "c0ffee00" * 5
LARGE = 1000  # larger files are listed by SHA-256 and served from another address, as with git-lfs


class StandInHub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.released = threading.Event()
        self.reset({})
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self, files):
        """`files` maps "owner/model/filename" to its bytes."""
        self.released.set()
        self.files, self.faults, self.requests, self.starts = files, [], [], []
        self.stalled, self.released = threading.Event(), threading.Event()

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    """Each fault in `server.faults` meets one transfer; those that begin with "all" last until they are removed."""

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def stall(self):
        self.server.stalled.set()
        self.server.released.wait(60)

    def do_GET(self):
        hub = self.server
        hub.requests.append(self.path)
        if "all silent" in hub.faults:
            return self.stall()
        if "all refused" in hub.faults:
            return self.reply(403)
        if "all portal" in hub.faults:
            return self.reply(200, WEB_PAGE, ETag='"page"')
        owner, model, place, _, filename = [*self.path[1:].split("/", 4), "", "", "", ""][:5]
        data = hub.files.get(f"{owner}/{model}/{filename}")
        if data is None:
            return self.reply(404, X_Error_Code="EntryNotFound")
        if place == "resolve" and len(data) > LARGE:
            listed = {"X_Linked_Etag": f'"{hashlib.sha256(data).hexdigest()}"', "X_Linked_Size": len(data)}
            location = hub.endpoint + self.path.replace("/resolve/", "/storage/")
            return self.reply(302, X_Repo_Commit=COMMIT, Location=location, **listed)
        if self.command == "HEAD" and len(data) > LARGE:  # the client follows redirects that stay on the hub's host
            return self.reply(200, data, X_Repo_Commit=COMMIT, ETag=f'"{hashlib.sha256(data).hexdigest()}"')
        if self.command == "HEAD":
            blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            return self.reply(200, data, X_Repo_Commit=COMMIT, ETag=f'"{blob}"')
        with suppress(ConnectionError):
            return self.transfer(data, hub.faults.pop(0) if hub.faults else None)

    do_HEAD = do_GET

    def transfer(self, data, fault):
        start = int(self.headers.get("Range", "bytes=0-")[6:].partition("-")[0])
        self.server.starts.append(start)
        if fault == "refuse":
            self.reply(403)
        elif fault in ("page", "no ranges"):
            self.reply(200, WEB_PAGE if fault == "page" else data)
        elif fault == "endless":
            self.send_response(200)
            self.end_headers()
            while not self.server.released.wait(0.01):
                self.wfile.write(data)
        else:
            rest = data[start:-1] + bytes([data[-1] ^ (fault == "altered")])
            ranged = {"Content_Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
            sent = rest[: len(rest) // 2] if fault in ("cut", "stall") else rest
            self.reply(206 if start else 200, sent, Content_Length=len(rest), **ranged)
            if fault == "stall":
                self.stall()
