"""What a native run sees of the host's /etc. The files are planted in an overlay, in a mount
namespace of the test's own."""

import hashlib
import shutil

import pytest
from harness import BIN, IS_ROOT, as_line, checked, lines, run, write_files
from legs import AS_NOBODY

pytestmark = pytest.mark.skipif(not IS_ROOT, reason="only root can lay an overlay over /etc")

KEY = "-----BEGIN PRIVATE KEY-----\nplanted\n"
# By path: what the package ships, and what is there now.
CONFFILES = {
    "tool/as shipped.conf": ("colour = planted\n",) * 2,
    "tool/edited.conf": ("password =\n", "password = planted\n"),
    "tool/example.key": (KEY, KEY),
    "tool/closed.conf": ("planted\n",) * 2,
    "closed/inner.conf": ("planted\n",) * 2,
    "runfleet/runfleet.yaml": ("planted\n",) * 2,
}
ADDED = {
    "tool/added.conf": "planted\n",
    "ssl/certs/server.pem": "planted\n",
    "ssl/cert.pem": KEY,
    "ssh/ssh_host_ed25519_key": KEY,
    "htpasswd": "ann:planted\n",
    "passwd": "root:x:0:0:planted:/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
    "shadow": "root:planted:::::::\n",
    "machine-id": "planted\n",
    "hostname": "planted\n",
    "gitconfig": "[user]\nname = planted\n",
    "pip.conf": "planted\n",
}
PLANT = """
mount -t tmpfs planted layers && cp -r etc layers/upper && mkdir layers/work && cd layers/upper
chmod 640 tool/closed.conf; chmod 750 closed
ln -s 'as shipped.conf' tool/to-shipped; ln -s edited.conf tool/to-edited
ln -s "$1/extra/note" tool/to-extra
cd ../.. && mount -t overlay -o lowerdir=/etc,upperdir=layers/upper,workdir=layers/work etc /etc
mount --bind status /var/lib/dpkg/status
shift; exec "$@"
"""
FINDS = "grep -Rlsw planted /etc --exclude-dir=alternatives | sort; cat $NOTE; touch /etc/new $NOTE"


@pytest.fixture
def worker(folder):
    status = "Package: tool\nConffiles:\n" + "".join(
        f" /etc/{path} {hashlib.md5(shipped.encode()).hexdigest()}\n"
        for path, (shipped, _) in CONFFILES.items()
    )
    write_files(folder, {"status": status, "extra/note": "planted beside\n", "layers/none": ""})
    write_files(folder / "etc", {path: now for path, (_, now) in CONFFILES.items()} | ADDED)
    shutil.copy(BIN / "runfleet-worker", folder)
    (folder / "state").mkdir()
    request = {"exec": {"shell": FINDS, "env": {"NOTE": f"{folder}/extra/note"}}}

    def start(*flags, is_rootless=False, **options):
        if is_rootless:
            shutil.chown(folder / "state", 65534)
        return run(
            *("unshare", "--mount", "sh", "-ec", PLANT, "sh", folder),
            *(AS_NOBODY.split() if is_rootless else []),
            *("./runfleet-worker", "once", "--allow=exec", "--strictness=permissive"),
            *("--state-dir=state/own", *flags),
            stdin=as_line(request),
            cwd=folder,
            **options,
        )

    return start


def seen(done):
    result = checked("result", done.stdout)
    assert "'/etc/new': Read-only" in result["stderr"].replace("‘", "'").replace("’", "'"), result
    return lines(result["stdout"])


@pytest.mark.parametrize("is_rootless", [False, True])
def test_a_run_sees_what_packages_ship_and_nothing_private(worker, is_rootless):
    assert seen(worker(is_rootless=is_rootless)) == [
        *("/etc/tool/as shipped.conf", "/etc/tool/to-shipped")
    ]


def test_the_operator_adds_paths(worker, folder):
    paths = ["/etc/tool", "/etc/gitconfig", "/etc/passwd", folder / "extra"]
    tool = "added.conf,as shipped.conf,edited.conf,example.key,to-edited,to-extra,to-shipped"
    assert seen(worker(*(f"--show-path={path}" for path in paths))) == [
        "/etc/gitconfig",
        *(f"/etc/tool/{name}" for name in tool.split(",")),
        "planted beside",
    ]


def test_a_path_that_cannot_be_shown_stops_the_worker(worker, folder):
    for path, cause in {
        "/etc/nothing": "No such file",
        "/etc/tool/closed.conf": "only what every user may read",
        "/etc": "has its own",
        "/proc": "has its own",
        "extra": "must be absolute",
        folder: "every tenant's files",
    }.items():
        done = worker(f"--show-path={path}", check=False)
        assert done.returncode == 2 and cause in done.stderr, path
