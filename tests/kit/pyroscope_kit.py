"""A stand-in for Grafana Pyroscope's /ingest, on loopback.

It follows the rules in Pyroscope's source as of August 2026, with the default limits: the ingest
handler, the parser of label sets, and the validation of labels and profiles.
"""

import gzip
import re
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

from protobuf_kit import fields, numbers


class Refusal(Exception):
    """With a status and a reason."""


def require(condition, status, reason):
    if not condition:
        raise Refusal(status, reason)


def parse_name(name):
    """There are no escapes: a value ends at the first comma or closing brace."""
    service, _, rest = name.partition("{")
    require(re.fullmatch(r"[\w./-]+", service.strip(), re.A), 400, "name: invalid service name")
    labels = {"service_name": service.strip()}
    for key, value in re.findall(r"([^=}]*)=([^,}]*)[,}]", rest):
        require(re.fullmatch(r"[\w.]+", key.strip(), re.A), 400, "name: invalid label name")
        labels[key.strip()] = value.strip()
    return labels


def parse_profile(body, start):
    """Gives the sample type, and each sample's value with its labels that are text."""
    plain = gzip.decompress(body)
    require(len(plain) <= 4 << 20, 422, "the profile exceeds the size limit")
    top = fields(plain)
    strings = [text.decode() for text in top[6]]
    require(strings[0] == "" and top[1], 422, "malformed profile")
    require(len(top[2]) <= 16000, 422, "the profile exceeds the samples count limit")
    when = top[9][0] / 1e9 if top[9] else start
    require(-3600 < when - time.time() < 600, 422, "the profile is outside of ingestion window")
    locations = {fields(entry)[1][0] for entry in top[4]}
    (kind,) = [tuple(strings[fields(entry)[n][0]] for n in (1, 2)) for entry in top[1]]
    require("-" not in kind[0], 422, "sample type contains -")
    samples = []
    for sample in map(fields, top[2]):
        require(set(numbers(b"".join(sample[1]))) <= locations, 422, "malformed profile")
        (value,) = numbers(sample[2][0])
        labels = [label for label in map(fields, sample[3]) if label[2]]
        samples.append((value, {strings[each[1][0]]: strings[each[2][0]] for each in labels}))
    return kind, samples


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def ingest(self, body):
        server, url = self.server, urlsplit(self.path)
        require(url.path == "/ingest", 404, "404 page not found")
        require(self.headers["Authorization"] == server.authorization, 401, "bad credentials")
        require(self.headers["X-Scope-OrgID"] == server.tenant, 401, "no org id")
        require(not server.failures or not server.failures.pop(0), 503, "no ingester is ready")
        require(not server.is_down, 503, "no ingester is ready")
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        require(query.get("format") == "pprof", 422, "not folded stacks")
        labels = parse_name(query.get("name", ""))
        kind, samples = parse_profile(body, int(query["from"]))
        total = sum(value for value, _ in samples)
        server.profiles.append(
            SimpleNamespace(labels=labels, kind=kind, samples=samples, total=total, body=body)
        )

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.attempts.append(time.monotonic())
        self.server.answering.wait()
        status, reason = 200, ""
        try:
            self.ingest(body)
        except Refusal as refusal:
            status, reason = refusal.args
        self.send_response(status)
        self.send_header("Content-Length", str(len(reason)))
        self.end_headers()
        self.wfile.write(reason.encode())


class Pyroscope(ThreadingHTTPServer):
    """Use it in `with`. `failures` says for each of the next requests whether it gets a 503."""

    def __init__(self, certificate=None, authorization=None, tenant=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.authorization, self.tenant = authorization, tenant
        self.profiles, self.attempts, self.failures, self.is_down = [], [], [], False
        self.answering = threading.Event()
        self.answering.set()
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate)
            self.socket = self.tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        """A client that has given up is no error."""

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()
