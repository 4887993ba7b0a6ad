"""What workers keep in Redis, read and written as docs/workspaces.md describes it."""

import contextlib
import hashlib
import json
import socket
import subprocess

from harness import PATIENCE, ROOT, dead_address, until

BLOB_STORE = (ROOT / "shared/store/blob_store.lua").read_text()
LIVE = (ROOT / "shared/store/live.lua").read_text()
CHUNK_BYTES = 512 * 1024 - 16
HOUR = 3_600_000


def digest(content):
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def scope(tenant):
    return digest(tenant)[:32]


def raw(text):
    return text.encode(errors="surrogateescape")


class Redis:
    """Every answer is text, in which bytes that are not UTF-8 are surrogates."""

    def __init__(self, url):
        address = ("127.0.0.1", int(url.rpartition(":")[2]))
        with socket.create_connection(address, PATIENCE) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.stream = connection.makefile("rwb")

    def close(self):
        self.stream.close()

    def __call__(self, *words):
        parts = [word if isinstance(word, bytes) else raw(str(word)) for word in words]
        self.stream.write(b"*%d\r\n" % len(parts))
        self.stream.writelines(b"$%d\r\n%s\r\n" % (len(part), part) for part in parts)
        self.stream.flush()
        return self.read()

    def read(self):
        line = self.stream.readline().decode()
        kind, text = line[0], line[1:-2]
        assert kind != "-", text
        if kind in "*$" and text == "-1":
            return None
        if kind == "*":
            return [self.read() for _ in range(int(text))]
        if kind == "$":
            return self.stream.read(int(text) + 2)[:-2].decode(errors="surrogateescape")
        return text

    def hash(self, key):
        fields = self("HGETALL", key)
        return dict(zip(fields[::2], fields[1::2], strict=True))

    def now_ms(self):
        seconds, microseconds = map(int, self("TIME"))
        return seconds * 1000 + microseconds // 1000


class OwnRedis:
    """A second server, which keeps its data when it is stopped."""

    def __init__(self, folder):
        self.folder = folder
        with dead_address() as address:
            self.url = f"redis://{address}"

    @contextlib.contextmanager
    def running(self):
        log = self.folder / "redis.log"
        argv = ["redis-server", "--bind", "127.0.0.1", "--port", self.url.rpartition(":")[2]]
        argv += ["--dir", self.folder, "--save", "", "--appendonly", "yes"]
        with log.open("w") as output, subprocess.Popen(argv, stdout=output) as server:
            try:
                until(lambda: "Ready to accept" in log.read_text(), "a second Redis")
                with contextlib.closing(Redis(self.url)) as client:
                    yield client
            finally:
                server.terminate()


class Blobs:
    def __init__(self, redis, fleet, tenant="default"):
        self.redis = redis
        self.prefix = f"{fleet}:stash"
        self.scope = scope(tenant)

    def key(self, name):
        return f"{self.prefix}:{self.scope}:{name}"

    def call(self, action, name, *arguments):
        keys = (f"{self.prefix}:terms", f"{self.prefix}:index", self.key(name))
        return self.redis(
            "EVAL", BLOB_STORE, 3, *keys, action, f"{self.scope}:{name}", HOUR, *arguments
        )

    def put(self, content):
        name = digest(content)
        self.call("offer", name, len(content), len(content), 1 << 40)
        for number, start in enumerate(range(0, len(content) or 1, CHUNK_BYTES)):
            end = start + CHUNK_BYTES
            mark = "last" if end >= len(content) else ""
            assert self.call("chunk", name, number, content[start:end], mark) == "stored"
        return name

    def get(self, name):
        """None if it is not there."""
        fields = self.redis.hash(self.key(name))
        if "ready" not in fields:
            return None
        count = sum(field.isdigit() for field in fields)
        content = b"".join(raw(fields[str(number)]) for number in range(count))
        assert (digest(content), len(content)) == (name, int(fields["size"]))
        return content

    def put_tree(self, entries):
        """Takes {path: (kind, mode, content or target)}."""
        listing = b"runfleet-listing-1\n"
        for path, (kind, mode, value) in sorted(entries.items()):
            size, note = (len(value), self.put(value)) if kind == "f" else (0, value)
            sizes = f"{len(raw(path))} {len(raw(note))}"
            listing += raw(f"{kind} {mode} {size} 0 {sizes}\n{path}{note}")
        return self.put(listing)

    def get_tree(self, name):
        heading, _, rest = self.get(name).partition(b"\n")
        assert heading == b"runfleet-listing-1"
        entries = {}
        while rest:
            line, _, rest = rest.partition(b"\n")
            kind, mode, _, _, path_bytes, note_bytes = line.decode().split()
            middle, end = int(path_bytes), int(path_bytes) + int(note_bytes)
            path, note = rest[:middle].decode(errors="surrogateescape"), rest[middle:end].decode()
            entries[path] = (kind, int(mode), self.get(note) if kind == "f" else note)
            rest = rest[end:]
        return entries

    def age(self):
        """Ends the time for which each blob is kept in any case."""
        for member in self.redis("ZRANGE", f"{self.prefix}:index", 0, -1):
            self.redis("ZADD", f"{self.prefix}:index", "XX", 1, member)


class Watcher:
    """Reads and writes the streams of one live run."""

    def __init__(self, redis, fleet, run_id, tenant="default"):
        self.redis = redis
        self.state = f"{fleet}:live:{scope(tenant)}:{digest(run_id)}"
        self.keys = (self.state, f"{self.state}:output", f"{self.state}:input")
        self.ended = f"{fleet}:live:ended"

    def tell(self, *words):
        return self.redis("EVAL", LIVE, 4, *self.keys, self.ended, *words)

    def type(self, data):
        until(lambda: self.tell("type", "stdin", data) == "taken", "room for more input")

    def entries(self):
        """Each is the offset that follows it, its kind and its data."""
        found = self.redis("XRANGE", self.keys[1], "-", "+")
        return [(int(name.partition("-")[0]), fields[1], fields[3]) for name, fields in found]

    def kinds(self):
        return [kind for _, kind, _ in self.entries()]

    def text(self, stream="stdout"):
        return "".join(data for _, kind, data in self.entries() if kind == stream)

    def await_text(self, text, stream="stdout"):
        until(lambda: text in self.text(stream) or "end" in self.kinds(), repr(text))
        assert text in self.text(stream), self.entries()

    def verdict(self):
        return json.loads(until(lambda: self.text("end"), "the end of the stream"))
