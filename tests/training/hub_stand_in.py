"""As much of the Hugging Face Hub as its client needs to upload and download, on loopback."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_standInToken0123456789"
_REPO = r"([^/]+/[^/]+)"


class Hub(ThreadingHTTPServer):
    """`files[repo][name]` is a file's bytes. Parquet files travel through LFS, as on the real Hub."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.private, self.large, self.received = {}, {}, {}, b""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, path, body, allowed):
        """The status, the content (bytes or JSON) and the headers."""
        self.received += body
        if match := re.fullmatch(rf"/datasets/{_REPO}/resolve/[^/]+/(.+)", path):
            return self._download(*match.groups(), allowed)
        if match := re.fullmatch(r"/large/(\w+)", path):
            self.large[match[1]] = body
            return 200, {}, {}
        if not allowed:
            return 401, {"error": "Invalid credentials"}, {}
        if path == "/api/repos/create":
            return self._create(json.loads(body))
        if path == "/api/validate-yaml":
            return 200, {}, {}
        if path.endswith("/info/lfs/objects/batch"):
            objects = json.loads(body)["objects"]
            for item in objects:
                item["actions"] = {"upload": {"href": f"{self.url}/large/{item['oid']}"}}
            return 200, {"objects": objects}, {}
        if match := re.fullmatch(rf"/api/datasets/{_REPO}(?:/(\w+)/main)?", path):
            return self._dataset(*match.groups(), body)
        return 404, {}, {}

    def _create(self, request):
        repo = f"{request['organization'] or 'me'}/{request['name']}"
        status = 409 if repo in self.files else 200
        self.files.setdefault(repo, {})
        self.private.setdefault(repo, request.get("private") or request.get("visibility") == "private")
        return status, {"url": f"{self.url}/datasets/{repo}"}, {}

    def _dataset(self, repo, action, body):
        if action == "preupload":
            names = [file["path"] for file in json.loads(body)["files"]]
            modes = {name: "lfs" if name.endswith(".parquet") else "regular" for name in names}
            return (
                200,
                {
                    "files": [
                        {"path": name, "uploadMode": modes[name], "shouldIgnore": False} for name in names
                    ]
                },
                {},
            )
        if action == "commit":
            for line in map(json.loads, body.splitlines()[1:]):
                file = line["value"]
                self.files[repo][file["path"]] = (
                    self.large[file["oid"]] if "oid" in file else base64.b64decode(file["content"])
                )
            return 200, {"commitUrl": f"{self.url}/datasets/{repo}/commit/1", "commitOid": "1"}, {}
        return 200, {"id": repo, "private": self.private[repo]}, {}

    def _download(self, repo, name, allowed):
        if repo not in self.files or (self.private.get(repo) and not allowed):
            return 401, {}, {"X-Error-Code": "RepoNotFound"}
        commit = {"X-Repo-Commit": hashlib.sha1(repr(self.files[repo]).encode()).hexdigest()}
        if (content := self.files[repo].get(name)) is None:
            return 404, {}, commit | {"X-Error-Code": "EntryNotFound"}
        return 200, content, commit | {"ETag": f'"{hashlib.sha1(content).hexdigest()}"'}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        allowed = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        status, content, headers = self.server.answer(unquote(urlsplit(self.path).path), body, allowed)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def log_message(self, *details):
        pass
