"""What of the host a run may have mounted, whether its unit or its request asks for it."""

import json
import os

import pytest
from engines import podman  # noqa: F401
from harness import BIN, lines, once, run, verdict, write_files, write_unit

REFUSED = ("rejected", "mount_not_allowed")
TEXT = {"output_mode": "text_stdout"}
PRIVATE = "for nobody"


@pytest.fixture(params=["native", "podman"])
def backend(request):
    """The flags that choose it."""
    return [] if request.param == "native" else request.getfixturevalue(request.param).flags()


@pytest.fixture
def data(folder):
    blocked = (".ssh/id", ".env", "deep/er/site.pem", "app/.git/config", "app/.kube/config")
    harmless = ("notes", "app/config", "app/.git/HEAD", "tokens", "Secret", "out/kept")
    write_files(folder / "data", dict.fromkeys(blocked, PRIVATE) | dict.fromkeys(harmless, "ok\n"))
    write_files(folder, {"outside/file": PRIVATE, "data-2/file": PRIVATE})
    (folder / "units").mkdir()
    return folder / "data"


def mount(source, target="/data", **fields):
    return {"source": str(source), "target": target, **fields}


def shell(script, *mounts):
    return {"exec": {"shell": script}, "mounts": mounts}


def ask(data, *requests, flags):
    return once(*requests, flags=["--allow=exec", f"--units={data.parent}/units", *flags])


def allowlist(data, text=None, **document):
    path = data.parent / "allowlist.json"
    path.write_bytes((text or json.dumps(document)).encode())
    return f"--mount-allowlist={path}"


def printed(result):
    assert verdict(result) == ("succeeded", None), (result["message"], result["stderr"])
    return lines(result["stdout"])


def test_nothing_is_mounted_without_a_root_that_holds_it(data):
    request = shell("true", mount(data))
    for flags in ([], [allowlist(data, roots=[])], [f"--allow-mount={data}/app"]):
        assert verdict(ask(data, request, flags=flags)) == REFUSED
    sibling = ask(data, shell("true", mount(f"{data}-2")), flags=[f"--allow-mount={data}"])
    assert verdict(sibling) == REFUSED and f"--allow-mount {data}-2" in sibling["message"]


def test_a_root_is_read_only_unless_it_says_otherwise_and_so_is_a_mount(data, backend):
    roots = [{"path": str(data)}, {"path": f"{data}/out", "read_only": False}]
    script = "cat /data/kept; echo $RUNFLEET_RUN_ID >/data/new"
    unasked, ungranted, written = ask(
        data,
        shell(script, mount(data / "out")),
        shell(script, mount(data, writable=True)),
        shell(script, mount(data / "out", writable=True)),
        flags=[*backend, allowlist(data, roots=roots)],
    )
    assert unasked["stdout"] == "ok\n" and "Read-only file system" in unasked["stderr"]
    assert verdict(ungranted) == REFUSED and f"{data}:rw" in ungranted["message"]
    assert printed(written) == ["ok"]
    assert (data / "out/new").read_text() == written["run_id"] + "\n"


def test_a_blocked_name_is_refused_anywhere_in_a_source_and_before_the_receipt_is_claimed(data):
    patterns = {
        ".ssh": ".ssh",
        ".ssh/id": ".ssh",
        "deep/er/site.pem": "*.pem",
        "app/.git/config": ".git/config",
        "app/.git/.//config/": ".git/config",
    }
    write_unit(data.parent / "units", "u", "true", extras={"mounts": [mount(data / ".env")]})
    requests = [shell("true", mount(f"{data}/{name}")) for name in patterns]
    results = ask(data, *requests, {"unit": "u"}, flags=[f"--allow-mount={data}"])
    for result, pattern in zip(results, [*patterns.values(), ".env"], strict=True):
        assert verdict(result) == REFUSED and f'"{pattern}" is a blocked' in result["message"]
        assert result["attempt"] == 0


def test_what_is_blocked_beneath_a_source_is_covered_and_stays_as_it_was(data, backend):
    script = (
        "cd /data; grep -rl . . | sort; "
        "for name in .env .ssh/new app/.git/config; do echo spoilt >$name && echo wrote; done; true"
    )
    whole, part = ask(
        data,
        shell(script, mount(data, writable=True)),
        shell("cat /data/config /data/HEAD", mount(data / "app/.git")),
        flags=[*backend, f"--allow-mount={data}:rw"],
    )
    assert [name for name in printed(whole) if name != "wrote"] == [
        *("./Secret", "./app/.git/HEAD", "./app/config", "./notes", "./out/kept", "./tokens")
    ]
    assert part["stdout"] == "ok\n"
    assert (data / ".env").read_text() == (data / "app/.git/config").read_text() == PRIVATE
    assert os.listdir(data / ".ssh") == ["id"]


def test_a_link_counts_as_what_it_leads_to(data, backend):
    links = {"near": "notes", "away": "../outside", "keys": ".ssh", "far": data.parent / "outside"}
    for name, target in links.items():
        (data / name).symlink_to(target)
    near, *refused, inner = ask(
        data,
        *[shell("cat /data", mount(data / name)) for name in links],
        shell("cat /data/away/file /data/keys/id /data/far/file /data/near", mount(data)),
        flags=[*backend, f"--allow-mount={data}"],
    )
    assert printed(near) == ["ok"]
    assert [verdict(result) for result in refused] == [REFUSED] * 3
    assert inner["stdout"] == "ok\n"


@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_patterns_of_an_allow_list_replace_the_usual_ones(data, mark, line_end):
    document = {"roots": [{"path": f"{data}/"}], "blocked_patterns": ["note?", "app/config"]}
    text = mark + json.dumps(document, indent=2).replace("\n", line_end) + line_end
    usual, *refused = ask(
        data,
        *[shell("cat /data", mount(data / name)) for name in (".env", "notes", "app/config")],
        flags=[allowlist(data, text)],
    )
    assert printed(usual) == [PRIVATE]
    assert [verdict(result) for result in refused] == [REFUSED] * 2


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ('{"roots": [{"path": "data"}]}', "must be an absolute path"),
        ('{"root": []}', "roots"),
        ('{"blocked_patterns": ["/etc/shadow"]}', "could match nothing"),
        ('{"roots": [', "line "),
    ],
)
def test_a_worker_does_not_start_with_a_faulty_allow_list(data, text, hint):
    done = run(BIN / "runfleet-worker", "once", allowlist(data, text), check=False)
    assert done.returncode == 2 and "allowlist.json" in done.stderr and hint in done.stderr


def test_the_roots_of_an_allow_list_are_no_grant_on_another_topic(data):
    flags = [allowlist(data, roots=[{"path": str(data)}]), "--topics=t: {allow: [exec]}"]
    request = shell("true", mount(data))
    assert ask(data, request, flags=flags)["status"] == "succeeded"
    assert verdict(ask(data, request, flags=[*flags, "--topic=t"])) == REFUSED


def test_a_request_mounts_beside_its_units_mounts_and_never_over_them(data, backend):
    extras = {"mounts": [mount(data / "app", "/own/app")]}
    write_unit(data.parent / "units", "u", "cat /own/app/config /data", extras=extras, **TEXT)
    targets = ("/data", "/own", "/own/app", "/own/app/config")
    beside, *over = ask(
        data,
        *[{"unit": "u", "mounts": [mount(data / "notes", target)]} for target in targets],
        flags=[*backend, f"--allow-mount={data}"],
    )
    assert printed(beside) == ["ok", "ok"] and beside["receipt"] is None
    for result in over:
        assert verdict(result) == REFUSED and "overlap" in result["message"]


def test_a_requests_writable_mount_guards_the_run_and_ends_its_retries(data):
    retry = {"max_attempts": 3, "backoff_seconds": 0.01}
    script = "echo $RUNFLEET_ATTEMPT >>/data/effects; false"
    write_unit(data.parent / "units", "u", script, extras={"retry": retry}, side_effect=False)
    writes = {"unit": "u", "idempotency_key": "k", "mounts": [mount(data / "out", writable=True)]}
    reads = {"unit": "u", "mounts": [mount(data / "out")]}
    first, again, reader = ask(data, writes, writes, reads, flags=[f"--allow-mount={data}:rw"])
    assert sorted(each["receipt"]["replayed"] for each in (first, again)) == [False, True]
    assert (data / "out/effects").read_text() == "1\n"
    assert (reader["attempt"], reader["receipt"]) == (3, None)


def test_the_usual_patterns_cover_the_logins_of_common_tools(folder):
    names = [".netrc", ".git-credentials", ".pgpass", "id_ecdsa", ".env.local", ".env.dev.local"]
    write_files(folder, {**dict.fromkeys(names, PRIVATE), ".env.example": "shown"})
    mounts = [{"source": str(folder), "target": "/data"}]
    request = {"exec": {"shell": "find /data -type f -exec cat {} +"}, "mounts": mounts}
    assert once(request, flags=["--allow=exec", f"--allow-mount={folder}"])["stdout"] == "shown"
