"""A stand-in for W&B's server, on loopback, for the real client to talk to."""

import gzip
import json
import re
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

ENTITY = "team"


@dataclass
class ReceivedRun:
    fields: dict = field(default_factory=dict)  # config, tags, sweep and so on
    lines: dict = field(default_factory=dict)  # of the history, by their offset
    summary: dict = field(default_factory=dict)
    endings: list = field(default_factory=list)  # "preempting", and exit codes

    @property
    def config(self):
        return {key: item["value"] for key, item in json.loads(self.fields["config"]).items()}

    @property
    def history(self):
        return [json.loads(self.lines[offset]) for offset in sorted(self.lines)]


class StandIn(ThreadingHTTPServer):
    """Keeps what it is sent, and answers the GraphQL operations that logging a run needs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.files, self.artifacts = defaultdict(ReceivedRun), {}, {}
        self.asked = Counter()
        self.status = lambda operation: 200  # a test replaces it, for an outage or a refusal

    def table(self, name):
        (text,) = {text for path, text in self.files.items() if f"/table/{name}_" in path}
        return json.loads(text)

    def stream(self, name, sent):
        run, files = self.runs[name], sent.get("files", {})
        if history := files.get("wandb-history.jsonl"):
            run.lines.update(enumerate(history["content"], history["offset"]))
        if summary := files.get("wandb-summary.json"):
            run.summary = json.loads(summary["content"][-1])
        if sent.get("preempting"):
            run.endings.append("preempting")
        if sent.get("complete"):
            run.endings.append(sent["exitcode"])
        return {"exitcode": None, "limits": {}}

    def answer(self, operation, given):
        project = {"id": "1", "name": given.get("project"), "entity": {"id": "1", "name": ENTITY}}
        match operation:
            case "Viewer" | "GetViewer":
                user = {"id": "1", "entity": ENTITY, "username": "user", "flags": "{}"}
                return {"viewer": user | {"teams": {"edges": []}}}
            case "ServerFeaturesQuery":
                return {"serverInfo": {"features": []}}
            case "RunResumeStatus":
                return {"model": project | {"bucket": self._so_far(given["name"])}}
            case "UpsertBucket":
                name = given["name"] or given["id"]
                fields = self.runs[name].fields
                fields |= {key: value for key, value in given.items() if value is not None}
                bucket = {"id": name, "name": name, "displayName": fields.get("displayName")}
                return {"upsertBucket": {"bucket": bucket | {"project": project}}}
            case "CreateRunFiles":
                files = [self._upload(f"{given['run']}/{n}") | {"name": n} for n in given["files"]]
                return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
            case "ArtifactType":
                return {"project": {"artifact": None}}
            case "CreateArtifact":
                name = given["input"]["artifactCollectionName"]
                self.artifacts[name] = "PENDING"
                artifact = {"id": name, "state": "PENDING", "artifactSequence": {}}
                return {"createArtifact": {"artifact": artifact}}
            case "CreateArtifactManifest":
                file = {"id": "1"} | self._upload(f"{given['artifactID']}/manifest")
                return {"createArtifactManifest": {"artifactManifest": {"id": "1", "file": file}}}
            case "CreateArtifactFiles":
                edges = []
                for file in given["input"]["artifactFiles"]:
                    upload = self._upload(f"{file['artifactID']}/{file['name']}")
                    edges.append({"node": upload | {"artifact": {"id": file["artifactID"]}}})
                return {"createArtifactFiles": {"files": {"edges": edges}}}
            case "CommitArtifact":
                self.artifacts[given["artifactID"]] = "COMMITTED"
                return {"commitArtifact": {"artifact": {"id": given["artifactID"], "digest": ""}}}
        return {}

    def _upload(self, path):
        return {"uploadUrl": f"{self.url}/{path}", "uploadHeaders": []}

    def _so_far(self, name):
        if name not in self.runs:
            return None
        run = self.runs[name]
        return {
            "id": name,
            "name": name,
            "config": run.fields["config"],
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.lines),
            "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "wandbConfig": '{"t": 1}',
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self._body()
        if self.path == "/graphql":
            sent = json.loads(body)
            operation = re.search(r"(?:query|mutation) (\w+)", sent["query"])[1]
            given = sent.get("variables") or {}
            self._reply(operation, lambda: {"data": server.answer(operation, given)})
        else:
            *_, run, operation = self.path.split("/")
            self._reply(operation, lambda: server.stream(run, json.loads(body)))

    def do_PUT(self):
        file = {unquote(self.path[1:]): self._body()}
        self._reply("upload", lambda: self.server.files.update(file))

    def log_message(self, *_):
        pass

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def _reply(self, operation, answer):
        self.server.asked[operation] += 1
        status = self.server.status(operation)
        # After a gateway's timeout, the server has done what the client takes for undone.
        text = json.dumps(answer() if status in (200, 504) else {}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


@pytest.fixture
def server():
    with StandIn() as stand_in:
        threading.Thread(target=stand_in.serve_forever, args=(0.01,), daemon=True).start()
        yield stand_in
        stand_in.shutdown()
