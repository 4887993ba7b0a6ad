#!/usr/bin/env python3
"""A stand-in for a schema registry, for tests and examples. It listens on loopback, keeps its
schemas in memory, and prints its URL once it is ready.

It serves the routes of Confluent's REST API that serializers and Runfleet use. It neither parses
schemas nor checks their compatibility, so it takes a Protobuf schema only as confluent-kafka for
Python sends it: a FileDescriptorProto in base64.
"""

import argparse
import base64
import contextlib
import hashlib
import json
import ssl
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

Document = dict[str, Any]


@dataclass
class Refusal(Exception):
    """The first three digits of a code are its HTTP status."""

    code: int
    message: str


@dataclass(frozen=True)
class Schema:
    kind: str
    text: str
    references: str  # As JSON, so that schemas can be compared.

    @staticmethod
    def of(body: Document) -> "Schema":
        if not isinstance(body.get("schema"), str):
            raise Refusal(42201, "Invalid schema")
        references = json.dumps(body.get("references") or [], sort_keys=True)
        return Schema(body.get("schemaType") or "AVRO", body["schema"], references)

    @property
    def guid(self) -> str:
        return str(uuid.UUID(bytes=hashlib.sha256(repr(self).encode()).digest()[:16]))


class Catalog:
    """A schema's id, and its version under a subject, are its places in these lists from 1 on."""

    def __init__(self) -> None:
        self.schemas: list[Schema] = []
        self.subjects: dict[str, list[Schema]] = {}

    def register(self, subject: str, schema: Schema) -> Document:
        for known in (self.schemas, self.subjects.setdefault(subject, [])):
            if schema not in known:
                known.append(schema)
        return self.look_up(subject, schema)

    def versions(self, subject: str) -> list[Schema]:
        if subject not in self.subjects:
            raise Refusal(40401, f"Subject '{subject}' not found.")
        return self.subjects[subject]

    def look_up(self, subject: str, schema: Schema, form: str | None = "serialized") -> Document:
        if schema not in self.versions(subject):
            raise Refusal(40403, "Schema not found")
        version = self.versions(subject).index(schema) + 1
        place = {"subject": subject, "version": version, "id": self.schemas.index(schema) + 1}
        return place | describe(schema, form)

    def get(self, path: list[str], form: str | None) -> Any:
        match path:
            case ["schemas", "types"]:
                return ["AVRO", "JSON", "PROTOBUF"]
            case ["schemas", "ids" | "guids" as by, name]:
                for number, schema in enumerate(self.schemas, 1):
                    if name == (str(number) if by == "ids" else schema.guid):
                        return describe(check_format(schema, form), form)
                raise Refusal(40403, f"Schema {name} not found")
            case ["subjects"]:
                return list(self.subjects)
            case ["subjects", subject, "versions"]:
                return list(range(1, len(self.versions(subject)) + 1))
            case ["subjects", subject, "versions", version]:
                versions = self.versions(subject)
                for number, schema in enumerate(versions, 1):
                    if version == str(number) or (version == "latest" and number == len(versions)):
                        return self.look_up(subject, check_format(schema, form), form)
                raise Refusal(40402, f"Version {version} not found.")
        raise Refusal(404, "HTTP 404 Not Found")

    def post(self, path: list[str], body: Document) -> Document:
        match path:
            case ["subjects", subject, "versions"]:
                return self.register(subject, Schema.of(body))
            case ["subjects", subject]:
                return self.look_up(subject, Schema.of(body))
        raise Refusal(404, "HTTP 404 Not Found")


def check_format(schema: Schema, form: str | None) -> Schema:
    if form and (form, schema.kind) != ("serialized", "PROTOBUF"):
        raise Refusal(501, f"Format not supported: {form}")
    return schema


def describe(schema: Schema, form: str | None) -> Document:
    """Like a real registry, it leaves out the type AVRO and an empty list of references."""
    document: Document = {"guid": schema.guid, "schema": schema.text}
    if schema.kind != "AVRO":
        document["schemaType"] = schema.kind
    if schema.kind == "PROTOBUF" and not form:
        document["schema"] = "// A real registry gives the .proto source here."
    if references := json.loads(schema.references):
        document["references"] = references
    return document


class MockRegistry(ThreadingHTTPServer):
    """A test may change `catalog`, `authorization` and `outage` while it serves."""

    def __init__(self, port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.catalog = Catalog()
        self.authorization: str | None = None  # The header that every request must have.
        self.outage: int | None = None  # The HTTP status that every request gets.
        self.asked: list[str] = []  # The target of each GET.
        self.lock = threading.Lock()

    def answer(self, target: str, authorization: str | None, body: Document | None) -> Any:
        """`body` is None for a GET."""
        url = urlsplit(target)
        path = [unquote(part) for part in url.path.strip("/").split("/")]
        with self.lock:
            if body is None:
                self.asked.append(target)
            if self.outage:
                raise Refusal(self.outage, "The registry is out of order")
            if self.authorization and authorization != self.authorization:
                raise Refusal(401, "Unauthorized")
            if body is None:
                return self.catalog.get(path, dict(parse_qsl(url.query)).get("format"))
            return self.catalog.post(path, body)


class Handler(BaseHTTPRequestHandler):
    server: MockRegistry

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # The client has left, or has failed the handshake.
            super().handle()

    def do_GET(self) -> None:
        self.respond(None)

    def do_POST(self) -> None:
        self.respond(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def respond(self, body: Document | None) -> None:
        try:
            status, answer = 200, self.server.answer(self.path, self.headers["Authorization"], body)
        except Refusal as refusal:
            status = int(str(refusal.code)[:3])
            answer = {"error_code": refusal.code, "message": refusal.message}
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def tls_context(cert_file: Path, key_file: Path, client_ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert_file, key_file)
    if client_ca_file:
        context.load_verify_locations(client_ca_file)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="a free one unless given")
    parser.add_argument("--tls", type=Path, nargs=2, metavar=("CERT_FILE", "KEY_FILE"))
    parser.add_argument("--client-ca-file", type=Path, help="ask clients for a certificate")
    login = parser.add_mutually_exclusive_group()
    login.add_argument("--login", nargs=2, metavar=("USER", "PASSWORD_FILE"))
    login.add_argument("--token-file", type=Path)
    flags = parser.parse_args()

    tls = tls_context(flags.tls[0], flags.tls[1], flags.client_ca_file) if flags.tls else None
    registry = MockRegistry(flags.port, tls)
    if flags.login:
        registry.authorization = basic(flags.login[0], Path(flags.login[1]).read_text().strip())
    if flags.token_file:
        registry.authorization = f"Bearer {flags.token_file.read_text().strip()}"
    print(registry.url, flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        registry.serve_forever()


if __name__ == "__main__":
    main()
