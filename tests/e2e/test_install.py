"""Installing, by `make install` and from the .deb, after the checkout is gone. Each installation
happens in a mount namespace of its own, where the system's folders lie under an overlay."""

import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest
from conftest import scratch_folder
from harness import (
    BIN,
    IS_ROOT,
    PATIENCE,
    ROOT,
    checked,
    has_cgroups,
    lines,
    run,
    until,
    write_files,
)
from machines import is_sanitized

PROGRAMS = ["runfleet", "runfleet-worker"]
UNIT = "lib/systemd/system/runfleet-worker.service"
SETTINGS = "/etc/runfleet/runfleet.yaml"
# The empty /run/systemd keeps the package's scripts from finding this machine's systemd.
COVER = """
mount -t tmpfs tmpfs "$0"
for place in /etc /usr /var/cache /var/lib /var/log; do
    mkdir -p "$0/upper$place" "$0/work$place"
    mount -t overlay -o "lowerdir=$place,upperdir=$0/upper$place,workdir=$0/work$place" \
        overlay "$place"
done
test ! -d /run/systemd || mount -t tmpfs tmpfs /run/systemd
echo covered
exec cat
"""


def need(program):
    if not shutil.which(program):
        pytest.skip(f"it takes {program}; run ops/setup test")


@contextlib.contextmanager
def private_system(folder):
    """Gives the words that run a command there."""
    if not IS_ROOT or not has_cgroups():
        pytest.skip("it takes root, and a cgroup")
    folder.mkdir()
    argv = ["unshare", "--mount", "--propagation=private", "sh", "-ec", COVER, folder]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"covered\n"
        yield ["nsenter", f"--target={holder.pid}", "--mount"]


def make(checkout, *arguments, inside=(), check=True):
    """Without the variables of a `make test` that may have started this."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    env.pop("VARIANT", None)
    argv = [*inside, "make", "-s", f"-j{os.cpu_count()}", "-C", checkout, *arguments]
    done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    assert not check or done.returncode == 0, done.stderr
    return done


def clone(folder):
    """The working tree as it is, committed or not, by way of a git URL."""
    git = ["git", f"--git-dir={folder}/origin.git", "-c", "user.name=t", "-c", "user.email=t@t"]
    run(*git, "init", "-q", "--bare")
    run(*git, f"--work-tree={ROOT}", "add", "-A", cwd=ROOT)
    run(*git, f"--work-tree={ROOT}", "commit", "-qm", "Test", cwd=ROOT)
    run("git", "clone", "-q", f"file://{folder}/origin.git", folder / "checkout")
    return folder / "checkout"


def lend_objects(checkout):
    """Spares the clone most of a second build. It still needs each source and header, compiles what
    embeds a file, and links. No command may name the checkout, so these equal its own objects."""
    assert str(checkout) not in make(checkout, "--dry-run", "all").stdout
    for rules in ROOT.glob("build/release/**/*.d"):
        if "shared/base/embed.h" not in rules.read_text() and rules.with_suffix(".o").exists():
            folder = checkout / rules.parent.relative_to(ROOT)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(rules, folder)
            shutil.copy(rules.with_suffix(".o"), folder)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def product():
    """A folder with all that one clone gave before it was deleted, and a way into the system in
    which it ran `make install`."""
    folder = scratch_folder()
    try:
        with private_system(folder / "overlay") as inside:
            checkout = clone(folder)
            if not is_sanitized():
                lend_objects(checkout)
            make(checkout, "install", inside=inside)
            with contextlib.ExitStack() as stack:
                stack.callback(os.umask, os.umask(0o077))
                make(checkout, "install", "PREFIX=/opt/my tools", f"DESTDIR={folder}/staged")
            if shutil.which("dpkg-deb"):
                make(checkout, "deb")
                shutil.copy(next(checkout.glob("build/*.deb")), folder / "runfleet.deb")
            shutil.rmtree(checkout)
            shutil.rmtree(folder / "origin.git")
            yield folder, inside
    finally:
        shutil.rmtree(folder)


@pytest.fixture
def package(product):
    need("dpkg-deb")
    return product[0] / "runfleet.deb"


def get(address, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), direct.open(f"http://{address}{path}", None, 5) as answer:
        return answer.read().decode()


def free_address():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{holder.getsockname()[1]}"


def serve_both_units(inside, prefix, fleet):
    """Follows docs/deployment.md, but starts the service's command itself. Gives the worker's user
    id, and its metrics."""
    address = free_address()
    env = {**fleet.env, "PATH": f"{prefix}/bin:/usr/bin:/bin", "RUNFLEET_METRICS_LISTEN": address}

    def cli(*arguments):
        return run(*inside, "runfleet", *arguments, env=env).stdout

    verified = run(*inside, "systemd-analyze", "verify", "runfleet-worker.service")
    assert "runfleet" not in verified.stderr
    cli("keygen", "/etc/runfleet/audit.key")
    cli("topics", "create", "--config", SETTINGS, "--partitions=1")
    for mode in ("wrapped_command", "native"):
        cli("unit", "init", f"/etc/runfleet/units/{mode}", f"--mode={mode}", f"--id={mode}")

    unit = run(*inside, "cat", f"{prefix}/{UNIT}").stdout
    command = shlex.split(re.search(r"^ExecStart=(.*)", unit, re.M)[1])
    assert command[0] == f"{prefix}/bin/runfleet-worker"
    with subprocess.Popen([*inside, "setpriv", "--no-new-privs", *command], env=env) as worker:
        try:
            until(lambda: worker.poll() is not None or get(address, "/readyz"), "the worker")
            assert worker.poll() is None and get(address, "/healthz")
            for mode in ("wrapped_command", "native"):
                text = cli("submit", mode, '--input={"text": "to be or not"}', "--wait")
                result = checked("result", text)
                assert result["output"] == {"words": 4}
                assert "own_user" in result["sandbox"]["isolation"]
            uid = re.search(r"^Uid:\s(\d+)", Path(f"/proc/{worker.pid}/status").read_text(), re.M)
            metrics = get(address, "/metrics")
        finally:
            worker.terminate()
        assert worker.wait(PATIENCE) == 0
    cli("audit", "verify", "--key=/etc/runfleet/audit.key.pub")
    return uid[1], metrics


def test_make_install_gives_a_fleet_that_needs_no_checkout(product, fleet):
    need("systemd-analyze")
    _, inside = product
    example = "/usr/local/share/doc/runfleet/ops/deploy/systemd/runfleet.yaml"
    run(*inside, "install", "-D", "-m", "644", example, SETTINGS)
    _, metrics = serve_both_units(inside, "/usr/local", fleet)

    pages = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    linked = set(re.findall(r"\]\((\.\./[^)#]+)", pages))
    run(*inside, "ls", "-d", *(f"/usr/local/share/doc/runfleet/docs/{each}" for each in linked))

    alerts = (ROOT / "ops/deploy/prometheus/alerts.yaml").read_text()
    served = set(re.findall(r"^(?:# TYPE )?(runfleet_\w+)", metrics, re.M))
    assert set(re.findall(r"runfleet_\w+", alerts)) <= served


def test_the_package_installs_serves_upgrades_and_goes(package, fleet):
    need("systemd-analyze")
    with private_system(fleet.folder / "overlay") as inside:
        install = [*inside, "dpkg", "--no-triggers", "--install", package]
        run(*install)
        uid, _ = serve_both_units(inside, "/usr", fleet)
        assert uid == run(*inside, "id", "-u", "runfleet").stdout.strip() != "0"

        run(*inside, "sh", "-c", f"echo 'slots: 3' >>{SETTINGS}")
        run(*install)
        assert "slots: 3" in run(*inside, "cat", SETTINGS).stdout

        run(*inside, "dpkg", "--no-triggers", "--purge", "runfleet")
        left = run(*inside, "ls", "/etc/runfleet").stdout
        assert lines(left) == ["audit.key", "audit.key.pub", "units"]
        for path in ("/usr/bin/runfleet", "/usr/share/doc/runfleet", "/var/lib/runfleet"):
            run(*inside, "test", "!", "-e", path)


def test_the_package_depends_on_every_library_that_it_loads(package):
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    names = {part.split()[0] for part in depends.split(",")}
    dynamic = run("readelf", "--dynamic", *(BIN / name for name in PROGRAMS)).stdout
    for library in set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)):
        owners = lines(run("dpkg-query", "--search", f"*/{library}").stdout)
        assert names & {line.split(":")[0] for line in owners}, library


def test_lintian_has_no_warning(package):
    need("lintian")
    done = run("lintian", "--fail-on=error,warning", package, check=False)
    assert done.returncode == 0, done.stdout


def test_destdir_holds_all_and_uninstall_takes_only_that(product):
    staged = product[0] / "staged"
    prefix = staged / "opt/my tools"
    assert {"bin/runfleet", "share/man/man1/runfleet.1", UNIT} < files_in(prefix)
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in staged.rglob("*"))
    assert 'ExecStart="/opt/my tools/bin/runfleet-worker" ' in (prefix / UNIT).read_text()

    write_files(prefix, {"bin/other": "#!/bin/sh\n"})
    make(ROOT, "uninstall", "PREFIX=/opt/my tools", f"DESTDIR={staged}")
    assert files_in(staged) == {"opt/my tools/bin/other"}


def test_a_relative_prefix_is_refused(folder):
    done = make(ROOT, "uninstall", "PREFIX=local", f"DESTDIR={folder}/", check=False)
    assert done.returncode != 0 and "PREFIX must be an absolute path" in done.stderr


def commands_of(program):
    text = run(BIN / program, "--help", check=False).stdout
    listed = text.partition("Commands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  ([a-z]+(?: [a-z]+)?)(?=  | [A-Z\[])", listed, re.M)


def options_of(program, command):
    text = run(BIN / program, *command.split(), "--help").stdout
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M))


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_man_page_has_every_command_and_option(program):
    need("mandoc")
    source = run(BIN / program, "man-page").stdout
    remarks = lines(run("mandoc", "-Tlint", "-Wwarning", stdin=source, check=False).stdout)
    assert [remark for remark in remarks if "missing date" not in remark] == []

    page = re.sub(".\b", "", run("mandoc", "-Tascii", stdin=source).stdout)
    described = set(re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)(?!\S*,)", page, re.M))
    assert len(commands_of(program)) >= 2 and "man-page" not in page
    for command in commands_of(program):
        assert f"\n   {program} {command}" in page
        assert options_of(program, command) <= described


@pytest.fixture
def scripts(folder):
    text = "".join(run(BIN / program, "bash-completion").stdout for program in PROGRAMS)
    write_files(folder, {"completion": text, "requests.jsonl": "", "reports/a": ""})
    return folder


@pytest.mark.parametrize("program", PROGRAMS)
def test_completion_offers_the_options_of_each_command(program, scripts):
    offer = (
        f'. ./completion; for command; do COMP_LINE="{program} $command -"; '
        f"COMP_POINT=${{#COMP_LINE}}; _complete_{program} {program} -; "
        'echo "${COMPREPLY[*]}"; done'
    )
    commands = commands_of(program)
    offered = lines(run("bash", "-uc", offer, "bash", *commands, cwd=scripts).stdout)
    assert [set(line.split()) for line in offered] == [options_of(program, c) for c in commands]


TYPED = {
    "runfleet aud\tveri\t--checkp\t": "audit verify --checkpoint",
    "runfleet -b h:1 --json unit vali\treq\t": "-b h:1 --json unit validate requests.jsonl",
    "runfleet submit --file req\t": "submit --file requests.jsonl",
    "runfleet submit --file=req\t": "submit --file=requests.jsonl",
    "runfleet status req\t": "status req",
    "runfleet man\t": "man",
    "runfleet audit replay --status failed,ti\t": "audit replay --status failed,timed_out",
    "runfleet-worker --backend=do\t--units re\t": "--backend=docker --units reports/",
    "runfleet-worker --slots 2 on\t--log-level w\t": "--slots 2 once --log-level warning",
    "runfleet-worker laun\t": "laun",
}


def test_tab_completes_in_a_real_bash(scripts):
    setup = '. ./completion; runfleet() { echo "$*"; }; runfleet-worker() { echo "$*"; }'
    env = {"PATH": "/usr/bin:/bin", "TERM": "xterm", "HISTFILE": "", "INPUTRC": "/dev/null"}
    typed = "".join(f"{line}\n" for line in (setup, *TYPED))
    done = run("bash", "--norc", "-i", stdin=typed, cwd=scripts, env=env, start_new_session=True)
    assert lines(done.stdout) == list(TYPED.values())
