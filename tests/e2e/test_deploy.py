"""The files of ops/deploy, each before its own tool, and the worker in a container that has what
they grant. test_install.py has the systemd unit."""

import contextlib
import io
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml
from engines import PROGRAMS, docker, image_files  # noqa: F401
from harness import BIN, ROOT, as_line, checked, lines, run, until, write_files, write_unit
from test_monitoring import Watched

DEPLOY = ROOT / "ops/deploy"
KUBERNETES = DEPLOY / "kubernetes"
IMAGE = "localhost/runfleet-worker:1"
# What a worker may take to end after its drain, by docs/deployment.md.
SHUTDOWN_SECONDS = 8 + 5 + 6 * 2
# By docs/limits.md: the ceiling of a timeout, and the time to stage, collect and save files.
LONGEST_RUN_SECONDS = 3600 + 3 * 600

POD = next(yaml.safe_load_all((KUBERNETES / "worker.yaml").read_text()))["spec"]["template"]["spec"]
CONTAINER = POD["containers"][0]
CAPABILITIES = CONTAINER["securityContext"]["capabilities"]["add"]
FOR_MOUNTS = ["SYS_PTRACE"]
FOR_NETWORKS = ["MKNOD"]


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def default_of(command, option):
    text = " ".join(run(BIN / "runfleet", *command.split(), "--help").stdout.split())
    return re.search(rf"--{option} .*?\(default (\w+)\)", text)[1]


@pytest.fixture(scope="module")
def promtool():
    """Debian 12 has it only in the server's package, so that is unpacked and not installed."""
    cached = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "runfleet/promtool-1")
    fetch = (
        'draft=$(mktemp -d "$0.XXXXXX"); trap \'rm -rf "$draft"\' EXIT; cd "$draft"; '
        "apt-get download -qq promtool || apt-get download -qq prometheus; "
        'dpkg-deb --extract ./*.deb all; mv all/usr/bin/promtool "$0"'
    )
    if not shutil.which("promtool") and not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        done = subprocess.run(["sh", "-ec", fetch, cached], capture_output=True, check=False)
        if done.returncode != 0:
            pytest.skip(f"it takes promtool, which apt-get did not give: {done.stderr.decode()}")
    return shutil.which("promtool") or cached


def test_every_alert_fires_when_it_should_and_not_before(promtool):
    run(promtool, "check", "config", "prometheus.yml", cwd=DEPLOY / "prometheus")
    run(promtool, "test", "rules", "alerts_test.yaml", cwd=DEPLOY / "prometheus")
    rules = load("prometheus/alerts.yaml")["groups"][0]["rules"]
    tests = load("prometheus/alerts_test.yaml")["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    seen = {(check["alertname"], "exp_alerts" in check) for check in checks}
    assert seen == {(rule["alert"], fires) for rule in rules for fires in (True, False)}


def test_compose_takes_the_file_and_publishes_only_on_loopback(folder):
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(compose[0]):
        pytest.skip("it takes docker-compose; run ops/setup test")
    env = {**os.environ, "DOCKER_HOST": f"unix://{folder}/none"}
    run(*compose, "--file", DEPLOY / "compose.yaml", "config", "--quiet", env=env)

    services = load("compose.yaml")["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    assert services["worker"]["cap_add"] == CAPABILITIES


def test_every_grace_period_outlasts_the_longest_run_and_the_shutdown():
    unit = (DEPLOY / "systemd/runfleet-worker.service").read_text()
    usual = re.search(
        r"--drain-seconds .*?default (\d+)", run(BIN / "runfleet-worker", "-h").stdout, re.S
    )
    for grace in [
        POD["terminationGracePeriodSeconds"],
        re.search(r"TimeoutStopSec=(\d+)", unit)[1],
        load("compose.yaml")["services"]["worker"]["stop_grace_period"].rstrip("s"),
    ]:
        assert int(grace) > LONGEST_RUN_SECONDS + int(usual[1]) + SHUTDOWN_SECONDS
    for path in ("kubernetes/runfleet.yaml", "systemd/runfleet.yaml"):
        assert "drain_seconds" not in load(path)


def test_keda_adds_up_what_workers_want_and_stops_at_the_partitions(fleet, folder, promtool):
    scaling = load("kubernetes/scaling.yaml")["spec"]
    assert scaling["maxReplicaCount"] == int(default_of("topics create", "partitions"))
    assert scaling["minReplicaCount"] >= 1, "without a worker there is no figure"
    [trigger] = [each["metadata"] for each in scaling["triggers"]]
    [metric] = re.findall(r"runfleet_(\w+)", trigger["query"])
    assert Watched(fleet).metrics()[metric] == 0

    series = [
        {"series": f'runfleet_{metric}{{job="runfleet", instance="{name}"}}', "values": values}
        for name, values in (("a", "2.5x20"), ("b", "0.5x20"))
    ]
    replicas = f"{trigger['query']} / {trigger['threshold']}"
    check = {"expr": replicas, "eval_time": "3m", "exp_samples": [{"labels": "{}", "value": 3}]}
    tests = [{"interval": "15s", "input_series": series, "promql_expr_test": [check]}]
    (folder / "scaling_test.yaml").write_text(yaml.safe_dump({"tests": tests}))
    run(promtool, "test", "rules", folder / "scaling_test.yaml")


def free_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]


@contextlib.contextmanager
def api_server(folder):
    """Kubernetes' own, without a node. Gives the words that run kubectl against it."""
    if not all(map(shutil.which, ("etcd", "kube-apiserver", "kubectl"))):
        pytest.skip("it takes etcd, kube-apiserver and kubectl; see docs/deployment.md")
    token, port = secrets.token_hex(16), free_port()
    store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    write_files(folder, {"tokens": f"{token},admin,1,system:masters\n", "config": ""})
    run("openssl", "genrsa", "-out", folder / "key", "2048")
    servers = [
        f"etcd --data-dir=etcd --listen-client-urls={store} --advertise-client-urls={store} "
        f"--listen-peer-urls={peers} --initial-advertise-peer-urls={peers} "
        f"--initial-cluster=default={peers}",
        f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. "
        "--token-auth-file=tokens --service-account-key-file=key --service-account-issuer=test "
        "--service-account-signing-key-file=key --service-cluster-ip-range=10.0.0.0/24",
    ]
    kubectl = [
        *("kubectl", f"--kubeconfig={folder}/config", f"--cache-dir={folder}/cache"),
        *(f"--server=https://127.0.0.1:{port}", f"--token={token}"),
        f"--certificate-authority={folder}/apiserver.crt",
    ]
    with contextlib.ExitStack() as stack:
        for line in servers:
            server = stack.enter_context(subprocess.Popen(line.split(), cwd=folder))
            stack.callback(server.kill)
        until(lambda: run(*kubectl, "get", "--raw=/readyz", check=False).stdout == "ok", "the API")
        yield kubectl


def test_kubernetes_takes_the_manifests(folder):
    with api_server(folder) as kubectl:
        objects = list(yaml.safe_load_all(run(*kubectl, "kustomize", KUBERNETES).stdout))
        its_own = [each for each in objects if not each["apiVersion"].startswith("keda.sh/")]
        done = run(*kubectl, "apply", "--validate=strict", "-f-", stdin=yaml.dump_all(its_own))
    assert len(lines(done.stdout)) == len(objects) - 1 and done.stderr == ""


PROBES = {
    "unit": {"unit": "files"},
    "build": {"unit": "built"},
    "python": {"inline": {"source": "print({})"}},
    "files": {
        "exec": {"shell": "cp a b && chmod 600 b"},
        "files": [{"path": "a", "text": "x"}],
        "collect": {"globs": ["b"]},
    },
    "timeout": {"exec": {"shell": "sleep 60"}, "limits": {"timeout_seconds": 0.1}},
    "memory": {"inline": {"source": "b'x' * (200 << 20)"}, "limits": {"memory_mb": 32}},
    "mount": {"unit": "mounting"},
    "network": {"unit": "online"},
}
USUAL = dict.fromkeys(("unit", "build", "python", "files")) | {
    "timeout": "timeout",
    "memory": "out_of_memory",
}
GRANTED = dict.fromkeys(("unit", "mount", "network"))


def write_units(units):
    write_unit(units, "files", "echo >>a/b && chmod 600 a/b && rm -r a && echo {}", {"a/b": "x"})
    write_unit(
        units,
        "built",
        ["cat", "made"],
        onboarding_mode="project",
        project_archive_ref=".",
        build_config={"command": ["sh", "-c", "echo {} >made"]},
    )
    mounts = [{"source": "/mnt", "target": "/data", "writable": True}]
    write_unit(units, "mounting", "touch /data/a && echo {}", extras={"mounts": mounts})
    network = {"network_access": True}
    write_unit(units, "online", "grep -q tap /proc/net/dev && echo {}", resource_limits=network)


@pytest.fixture(scope="module")
def engine(docker):  # noqa: F811
    """Has an image like the Dockerfile's, made of this host's files, as it reaches no registry."""
    archive = io.BytesIO(image_files(f"{PROGRAMS} mount slirp4netns"))
    libraries = re.findall(r"(/\S+) \(0x", run("ldd", BIN / "runfleet-worker").stdout)
    files = {"usr/" + path.removeprefix("/usr").lstrip("/"): path for path in libraries}
    files["usr/bin/runfleet-worker"] = BIN / "runfleet-worker"
    files["usr/bin/runfleet-entrypoint"] = DEPLOY / "entrypoint"
    write_units(docker.folder / "worker-units")
    with tarfile.open(fileobj=archive, mode="a", dereference=True) as tar:
        for name in sorted(set(files) - set(tar.getnames())):
            tar.add(files[name], name)
        tar.add(docker.folder / "worker-units", "units")
        mounted = tarfile.TarInfo("mnt")  # One of root's would not take SYS_PTRACE.
        mounted.type, mounted.mode, mounted.uid = tarfile.DIRTYPE, 0o755, 1234
        tar.addfile(mounted)
    docker.add_image(IMAGE, archive.getvalue(), 'ENTRYPOINT ["runfleet-entrypoint"]')
    return docker


def reasons(engine, probes, capabilities, *options, seccomp=("--security-opt=seccomp=unconfined",)):
    """Runs `once` as the pod would be run, with its settings. Gives each probe's reason."""
    done = run(
        *("docker", f"--host={engine.url}", "run", "--rm", "--interactive", "--network=none"),
        *("--read-only", "--security-opt=no-new-privileges", "--security-opt=apparmor=unconfined"),
        *("--cap-drop=ALL", *(f"--cap-add={name}" for name in capabilities), *seccomp, *options),
        *(f"--volume={mount['mountPath']}" for mount in CONTAINER["volumeMounts"]),
        f"--volume={KUBERNETES}/runfleet.yaml:/etc/runfleet/settings/runfleet.yaml:ro",
        *(f"--env={each['name']}={each['value']}" for each in CONTAINER["env"]),
        *("--volume=/mnt", IMAGE, "once", *CONTAINER["args"], "--user=app", "--units=/units"),
        *("--slots=1", "--allow=exec,inline", "--allow-mount=/mnt:rw", "--allow-network=online"),
        # Only looked up, to keep runs from them. The container has no network.
        *("--brokers=127.0.0.1:9092", "--redis-url=redis://127.0.0.1"),
        stdin="".join(as_line(PROBES[name]) + "\n" for name in probes),
        check=False,
    )
    print(done.stdout, done.stderr)
    results = [checked("result", line) for line in lines(done.stdout)]
    return {name: result["reason"] for name, result in zip(probes, results, strict=False)}


def test_the_pods_security_context_runs_requests_and_enforces_limits(engine):
    assert reasons(engine, USUAL, CAPABILITIES) == USUAL


def test_mounts_and_networks_work_with_what_the_manual_adds(engine):
    capabilities = [*CAPABILITIES, *FOR_MOUNTS, *FOR_NETWORKS]
    assert reasons(engine, GRANTED, capabilities, "--device=/dev/net/tun") == GRANTED
    refused = {"unit": None, "mount": "isolation_unavailable", "network": "isolation_unavailable"}
    assert reasons(engine, GRANTED, CAPABILITIES, "--device=/dev/net/tun") == refused


@pytest.mark.parametrize("name", CAPABILITIES)
def test_the_pod_has_no_spare_capability(engine, name):
    assert reasons(engine, ["unit"], {*CAPABILITIES} - {name}) != {"unit": None}


def test_the_default_seccomp_profile_is_too_narrow(engine):
    assert reasons(engine, ["unit"], CAPABILITIES, seccomp=()) == {"unit": "isolation_unavailable"}


def test_the_same_context_works_on_cgroup_v2(guest):
    """As an engine does it: a cgroup namespace, mounted read-only, and only those capabilities."""
    entrypoint = (DEPLOY / "entrypoint").read_text()
    bounds = ",".join(f"+{name.lower()}" for name in CAPABILITIES)
    enter = (
        "umount /sys/fs/cgroup && mount -t cgroup2 -o nsdelegate cgroup /sys/fs/cgroup && "
        "mount -o remount,bind,ro /sys/fs/cgroup && PATH=$PATH:/ "
        f"exec setpriv --no-new-privs --bounding-set=-all,{bounds} sh /tmp/entrypoint "
        "once --allow=exec --strictness=strict --slots=1"
    )
    request = json.dumps({"exec": {"argv": ["true"]}})
    guest(f"cat >/tmp/entrypoint <<'END'\n{entrypoint}END\nmkdir /sys/fs/cgroup/pod")
    try:
        text = guest(
            f"echo '{request}' | (echo 0 >/sys/fs/cgroup/pod/cgroup.procs && "
            f"exec unshare --cgroup --mount sh -c '{enter}')"
        )
    finally:
        guest("rm /tmp/entrypoint; find /sys/fs/cgroup/pod -depth -type d -exec rmdir {} +")
    result = checked("result", text)
    assert (result["status"], result["sandbox"]["enforced_by"]) == ("succeeded", "cgroup")
