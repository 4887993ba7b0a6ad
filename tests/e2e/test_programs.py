"""Programs as Debian ships them, in the native sandbox at default settings."""

import os
import shutil

import pytest
from harness import has_cgroups, once, verdict, write_unit

JAVA = """class M { public static void main(String[] a) {
    var system = java.lang.management.ManagementFactory.getOperatingSystemMXBean();
    System.out.println(java.util.UUID.randomUUID().version());
    System.out.println(Runtime.getRuntime().maxMemory() < 512 << 20);
    System.out.println(((com.sun.management.OperatingSystemMXBean) system).getTotalMemorySize());
    System.out.println(system.getAvailableProcessors());
} }"""
PAGE = "<script>document.write('<p>' + 6 * 7)</script>"
COMMIT = "git init -q r && cd r && {} git commit -q --allow-empty -m first && git log --format=%an"


def python(source):
    return f"python3 -c '{source}'"


PROGRAMS = {
    "matplotlib": (
        python('import matplotlib.pyplot as p; p.plot([1]); p.savefig("a.png")')
        + "; head -c4 a.png|tail -c3",
        "PNG",
    ),
    "chromium": (
        f'echo "{PAGE}" >a.html; '
        'chromium --headless --no-sandbox --dump-dom a.html | grep -o "<p>42"',
        "<p>42\n",
    ),
    "protocols": (python('import socket; print(socket.getprotobyname("tcp"))'), "6\n"),
    "mime": (
        python('import mimetypes; print(mimetypes.guess_type("a.odt")[0][:15])'),
        "application/vnd\n",
    ),
    "openssl": (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a 2>/dev/null | grep -c BEGIN.CERT",
        "1\n",
    ),
    "clock": ("date +%Z; cat /etc/timezone", "UTC\nEtc/UTC\n"),
    "cores": ("nproc; getconf _NPROCESSORS_ONLN; echo $OPENBLAS_NUM_THREADS", "1\n1\n1\n"),
    "pty": (python("import os; print(os.ttyname(os.openpty()[1]))"), "/dev/pts/0\n"),
    "sync": ("touch f && sync -f f && echo ok", "ok\n"),
    "ionice": ("ionice -c3 ionice", "idle\n"),
    "git": (COMMIT.format(""), "Runfleet\n"),
    "git-named": (COMMIT.format("git config user.name Mine &&"), "Mine\n"),
}


def shell(script, **fields):
    return {"exec": {"shell": script}, **fields}


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_works_as_on_the_host(name):
    script, expected = PROGRAMS[name]
    result = once(shell(script))
    assert (result["stdout"], result["message"]) == (expected, None), result["stderr"]


def test_java_starts_and_sizes_itself_by_the_run():
    java = "/usr/bin/java"
    if not has_cgroups() or not shutil.which(java):
        pytest.skip("it takes a cgroup and the system's own Java")
    result = once(shell(f"echo '{JAVA}' >M.java; {java} M.java"))
    assert (result["stdout"], result["stderr"]) == (f"4\ntrue\n{512 << 20}\n1\n", "")


def test_pools_follow_the_cores_and_the_runs_own_variables():
    script = "echo $OMP_NUM_THREADS $MKL_NUM_THREADS $GOMAXPROCS $(getconf _NPROCESSORS_ONLN)"
    wider = shell(script, limits={"cpu_cores": 1.5})
    own = {"exec": {"shell": script, "env": {"OMP_NUM_THREADS": "3"}}}
    results = once(wider, own, flags=["--allow=exec", "--slots=1"])
    assert [each["stdout"] for each in results] == [
        f"2 2 2 {min(2, os.cpu_count())}\n",
        "3 3 1 1\n",
    ]


@pytest.mark.parametrize("backend", ["native", "local"])
def test_what_python_printed_outlasts_a_kill(backend, folder):
    source = 'import os; print("step", end=" 1"); os.kill(os.getpid(), 9)'
    write_unit(folder, "isolated", ["python3", "-I", "-c", source])
    inline = {"inline": {"source": source}}
    code = {"code": {"blocks": [{"language": "python", "code": source}]}}
    flags = ["--allow=exec,inline,code", f"--units={folder}", "--slots=1", f"--backend={backend}"]
    results = once(
        *(inline, inline, code, shell(f"exec {python(source)}"), {"unit": "isolated"}),
        shell(COMMIT.format("")),
        flags=[*flags, "--allow-untrusted-local"],
    )
    assert [each["stdout"] for each in results] == ["step 1"] * 5 + ["Runfleet\n"]


def test_a_disk_limit_is_named_although_the_file_is_gone():
    result = once(shell("head -c 3M /dev/zero >f || ! rm f", limits={"disk_mb": 2}))
    assert verdict(result) == ("failed", "nonzero_exit")
    assert result["message"] == (
        "the command exited with code 1. The run met its limit of 2 MB of files; raise disk_mb"
    )
