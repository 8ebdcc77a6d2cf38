"""As much of the Anaconda API as an upload uses, served on the loopback address."""

import contextlib
import email.parser
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = self.server.respond(self.command, self.path, self.headers, body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Server(HTTPServer):
    def __init__(self, token):
        super().__init__(("127.0.0.1", 0), Handler)
        self.token = token
        self.api = f"http://127.0.0.1:{self.server_port}/api"
        self.files = {}  # OWNER/NAME/VERSION/SUBDIR/FILE: bytes, in the order of their arrival
        self.staged = {}
        self.writes = 0
        self.refused_name = None  # the package whose upload fails, with the token in the reason

    def respond(self, method, path, headers, body):
        verb, _, place = path.removeprefix("/api/").partition("/")
        self.writes += method != "GET"
        if verb == "storage":
            form = email.parser.BytesParser().parsebytes(f"Content-Type: {headers['Content-Type']}\n\n".encode() + body)
            (file,) = (part for part in form.walk() if part.get_param("name", header="Content-Disposition") == "file")
            self.staged[place] = file.get_payload(decode=True)
            return 201, {}
        if headers["Authorization"] != f"token {self.token}":
            return 401, {}
        if verb == "dist" and method == "DELETE":
            del self.files[place]
        elif verb == "dist" and place in self.files:
            return 200, {"sha256": hashlib.sha256(self.files[place]).hexdigest()}
        elif method == "GET":
            return 404, {}
        elif verb == "stage":
            if place.split("/")[1] == self.refused_name:
                return 200, {"post_url": self.api, "form_data": {"key": [self.token]}, "dist_id": place}
            reply = {"post_url": f"{self.api}/storage/{place}", "form_data": {}, "dist_id": place}
            return 409 if place in self.files else 200, reply
        elif verb == "commit":
            self.files[place] = self.staged.pop(place)
        return 200, {}


@contextlib.contextmanager
def serve(token):
    with Server(token) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
