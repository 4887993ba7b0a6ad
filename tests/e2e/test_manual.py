"""The commands that the README and docs/ show work as they are shown, and their links lead on.

A page's blocks run in order in one shell, in a folder that looks like a checkout. Nothing runs
unless it is named here, as a block may well start with `sudo` or `docker`."""

import contextlib
import os
import re
import signal
import socket
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from harness import BIN, PATIENCE, ROOT, has_cgroups, run, until, write_files

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$\n*", re.M | re.S)


def nothing(fleet):
    pass


def topics(fleet):
    fleet.create_topics()


def worker(fleet):
    """The one that docs/operations.md says that the examples take for granted."""
    return fleet.start(f"--units={ROOT}/ops/demo/units", "--allow=exec")


def a_trail(fleet):
    serving = worker(fleet)
    fleet.ask({"exec": {"argv": ["true"]}})
    serving.stop()


def lost_receipts(fleet):
    a_trail(fleet)
    keys = fleet.stack.redis("--scan", "--pattern", f"{fleet.name}:*")
    fleet.stack.redis("DEL", *keys.split())


def failures(fleet):
    """Two ambiguous charges, and a dead letter."""
    fleet.gated_unit("charge", side_effect=True)
    stopped = fleet.start("--drain-seconds=0", "--lease-seconds=3")
    fleet.send("no JSON", *({"unit": "charge", "idempotency_key": f"order-{n}"} for n in (17, 18)))
    fleet.await_starts(2)
    stopped.stop()
    fleet.open_gate()
    fleet.start("--allow=exec")
    until(lambda: sum(each["status"] == "ambiguous" for each in fleet.results()) >= 2, "both")


def failed_charges(fleet):
    """A charge fails at first, or if its amount is negative. A run of batch 7 never ends."""
    script = '! grep -q -- - && [ "$RUNFLEET_ATTEMPT" != 1 ] && echo {}'
    fleet.unit("charge", script, side_effect=True)
    fleet.gated_unit("import")
    fleet.start()
    fleet.ask({"unit": "charge", "labels": {"bank": "north"}})
    fleet.ask({"unit": "charge", "idempotency_key": "order-18", "input": {"cents": -500}})
    fleet.send({"unit": "import", "labels": {"batch": "7"}})


def settings(fleet):
    fleet.create_topics()
    write_files(fleet.folder, {"runfleet.yaml": "audit_key: audit.key\n"})


@dataclass
class Example:
    blocks: list[str]  # A piece of each block that runs.
    shows: list[str]  # What they print, in this order.
    needs: Callable = nothing
    check: str = ""  # More commands, for what they leave behind.


SUCCEEDED, VERIFIED = '"status":"succeeded"', '"verified":true'
EXAMPLES = {
    "README": Example(["ops/stack up"], ['"words":6', "hello\n", VERIFIED]),
    "audit": Example(
        ["audit checkpoint"],
        [VERIFIED] * 3,
        a_trail,
        "grep -q '<html' report.html",
    ),
    "code": Example(['{"code"', '"write_file"', "input_schema"], ['"input_schema"']),
    "delays": Example(
        ["--delay 3d"],
        ['"waits_for":"time"'],
        worker,
        'until runfleet status later | grep \'"waits_for":"time"\'; do sleep 0.1; done',
    ),
    "failures": Example(
        ["runfleet status", "runfleet cancel", "receipt resolve", "dead redrive"],
        ['"run_id":"nap"', '"cancelled"', '"ambiguous"', "invalid_request"],
        failures,
    ),
    "files": Example(["sort names"], ['"text":"a\\nb\\n"']),
    "first-unit": Example(
        ["mktemp", "unit init", "once --units", "stack up", "unit revoke", "stack down"],
        ['{"words":4}', "input_invalid", '{"words":6}', '{"words":4}', '{"words":6}', "revoked"],
    ),
    "mending": Example(["receipt rebuild"], ['"receipts_rebuilt"'], lost_receipts),
    "monitoring": Example(
        ["runfleet top"],
        ['"check":"epoch"', '"workers"'],
        settings,
        "until runfleet top | jq -e '.workers[0]'; do sleep 0.1; done",
    ),
    "operations": Example(["topics create"], ['"check":"epoch"', '{"words":2}'], topics),
    "pausing": Example(["runfleet pause"], ["the payment API is down"], topics),
    "policy": Example(["topics create"], ['"research"', "unit_not_allowed"], topics),
    "records": Example(["kcat -P", "--dry-run"], ['"admitted":true', SUCCEEDED], worker),
    "rerun": Example(
        ["runfleet rerun", "receipt resolve", "runfleet cancel"],
        ['"would_send"', SUCCEEDED, '"permitted"', SUCCEEDED, '"status":"cancelled"'],
        failed_charges,
    ),
    "schedules": Example(["schedule list"], ['"local":"2030-03-31T03:30:00+02:00"']),
    "secrets": Example(["--secrets-dir"], ["[REDACTED:PAYMENTS_KEY]"]),
    "units": Example(["unit digest"], ['"valid":true', '"words":3']),
    "workspace-commands": Example(
        ["workspace put", "--input @large.json", "runfleet attach"],
        ["42!", "+/* Reviewed. */", '"total":120000'],
        worker,
        "cat fix.diff result.json; test -f copy/words.c; zcat out/large.json.gz | cmp - large.json",
    ),
    "workspaces": Example(["count.json", "demo-copy"], ['"1\\n"', '"2\\n"', '"x\\nx\\n"'], worker),
}
TYPED = {
    "runfleet workspace shell job": "exit",
    "runfleet attach py": "print(6 * 7, end=chr(33)); exit()",
}
NOT_RUN = {
    ("README", "make demo"): "test_demo.py and test_install.py do; `make test` is this",
    ("agents", "--backend docker"): "needs an engine and an image; test_agents.py has its own",
    ("containers", "python3 -V"): "pulls from a registry; test_docker.py has its own",
    ("containers", "runtime=runsc"): "shows flags only; test_docker.py runs gVisor",
    ("containers", "CONTAINER_LEAK_RUNS"): "runs tests, for most of an hour",
    ("contracts", "JSON_SCHEMA_SUITE"): "needs a checkout of that suite",
    ("deployment", "make deb"): "installs on the host; test_install.py does it apart",
    ("deployment", "useradd"): "changes the host's users and /etc",
    ("deployment", "systemctl enable"): "needs systemd; test_deploy.py runs the service's command",
    ("deployment", "docker build"): "pulls from a registry",
    ("deployment", "docker compose up"): "pulls from a registry; test_deploy.py checks the file",
    ("deployment", "kubectl apply"): "needs Kubernetes; test_deploy.py applies the manifests",
    ("first-unit", "ops/setup build"): "is the build that these tests run",
    ("mending", "receipt reset"): "needs a loss of its own; test_resolving.py has one",
    ("bound-topics", "--topic orders"): "needs the page's topics; test_routes.py sends to one",
    ("pipeline", "make pipeline"): "starts a stack of its own; test_pipeline.py runs it",
    ("sandbox", "--show-path"): "shows flags only; test_etc.py has paths of its own",
    ("sandbox", "systemd-run"): "needs systemd",
    ("sandbox", "runfleet-worker sidecar"): "needs the user runfleet; test_sidecar.py has its own",
    ("security", "kafka-acls.sh"): "needs a real host name; test_secured_kafka.py grants the ACLs",
}


def blocks(page, language="sh"):
    return [text for kind, text in FENCE.findall(PAGES[page].read_text()) if kind == language]


def printed(page):
    """A JSON block right after a command is what that prints."""
    form = r"^```sh\n(?:(?!^```).)*^```\n\n```json\n(.*?)^```"
    return re.findall(form, PAGES[page].read_text(), re.M | re.S)


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def script_of(page, fleet):
    example = EXAMPLES[page]
    text = "".join(each for each in blocks(page) if any(part in each for part in example.blocks))
    # What a host has only one of.
    text = text.replace("/tmp/stack", f"{fleet.folder}/stack")
    text = text.replace("127.0.0.1:9464", free_address())
    text = text.replace("runfleet.requests", fleet.topic("requests"))
    for command, keys in TYPED.items():
        text = text.replace(f"{command}\n", f"{command} <<<'{keys}'\n")
    # A reader gives a worker a terminal of its own.
    text = re.sub(r"^(runfleet-worker --.*[^&\n])$", r"\1 &", text, flags=re.M)
    ending = "for job in $(jobs -p); do kill $job; wait $job; done"
    return f"set -euo pipefail\n{text}{example.check}\n{ending}\n"


def lay_out(page, folder):
    (folder / "build").mkdir()
    for name, target in {
        "ops": ROOT / "ops",
        "schemas": ROOT / "schemas",
        "build/bin": BIN,
    }.items():
        (folder / name).symlink_to(target)
    for text in blocks(page, "yaml"):
        if name := re.match(r"# (\S+\.yaml)\n", text):
            write_files(folder, {name[1]: text})
    if any("keygen audit.key" in text for text in blocks(page)):
        for key in folder.glob("audit.key*"):
            key.unlink()


def execute(script, fleet):
    """Gives what it printed, and leaves no process behind."""
    folder = fleet.folder
    env = {**fleet.env, "PATH": f"{BIN}:{os.environ['PATH']}", "TMPDIR": str(folder)}
    env["RUNFLEET_STATE_DIR"] = str(folder / "state")
    if not has_cgroups():
        env["RUNFLEET_STRICTNESS"] = "permissive"
    if "stack up" in script:
        env = {name: value for name, value in env.items() if name not in fleet.stack.env}
        del env["RUNFLEET_FLEET"]
    with (folder / "stdout").open("w") as stdout:
        shell = subprocess.Popen(
            ["bash", "-x", "-c", script],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            start_new_session=True,
        )
    try:
        status = shell.wait(3 * PATIENCE)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        for server in [*folder.glob("stack/*.pid"), *folder.glob("tmp.*/stack/*.pid")]:
            run(ROOT / "ops/stack", "down", server.parent)
    output = (folder / "stdout").read_text(errors="replace")
    assert status == 0, output
    return output


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_commands_of_a_page_do_what_it_says(page, fleet):
    EXAMPLES[page].needs(fleet)
    lay_out(page, fleet.folder)
    output = execute(script_of(page, fleet), fleet)
    assert re.search(".*".join(map(re.escape, EXAMPLES[page].shows)), output, re.S), output
    assert [text for text in printed(page) if text not in output] == []


def test_every_block_runs_or_has_a_reason_not_to():
    named = [*NOT_RUN, *((page, part) for page in EXAMPLES for part in EXAMPLES[page].blocks)]
    shown = [(page, text) for page in PAGES for text in blocks(page)]
    pairs = [(a, b) for a in named for b in shown if a[0] == b[0] and a[1] in b[1]]
    assert [block for block in shown if block not in [b for _, b in pairs]] == []
    assert [name for name in named if name not in [a for a, _ in pairs]] == []
    assert len(pairs) == len(named) == len(shown), "a piece must name one block"


def prose(path):
    return FENCE.sub("", path.read_text())


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(path), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(path):
    """The file and the anchor of each that stays in the repository."""
    targets = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(path))
    return [((path.parent / file).resolve() if file else path, anchor) for file, anchor in targets]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page}: {file.name}#{anchor}"
        for page, path in PAGES.items()
        for file, anchor in links(path)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    listed = {file for file, _ in links(PAGES["README"])}
    assert [page for page, path in PAGES.items() if path not in listed] == ["README"]


def test_the_architecture_names_every_folder_of_the_worker():
    named = set(re.findall(r"`(worker/\w+)/`", PAGES["architecture"].read_text()))
    assert named == {f"worker/{path.parent.name}" for path in ROOT.glob("worker/*/*.c")}
