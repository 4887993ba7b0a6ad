"""What every sandbox must hold, on each leg of legs.py. The probes are units in sh and Perl, which
start fast enough under emulation, and they reach only for what the test made."""

import contextlib
import errno
import json
import platform
import shutil

import pytest
from conftest import scratch_folder
from engines import docker, podman  # noqa: F401
from harness import lines, until, verdict, write_unit
from legs import GATE, LEGS, SLOTS, V1, V2, V2Container, V2Shared
from machines import is_sanitized, virtual_machine

MIB = 1 << 20
WAIT = f"{{ {GATE} 600; }} 2>/dev/null;"
ADD_KEY = {"x86_64": 248}.get(platform.machine(), 217)
FORKS = """
$| = 1;
for $count (1 .. 200) { $pid = fork // last; $pid or sleep 600; $made = $count }
print "$made\n";
"""
LISTENS = """
use IO::Socket;
$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:7000", Listen => 1) or die "tcp: $!";
$client = IO::Socket::INET->new("127.0.0.1:7000") or die "connect: $!";
close $server->accept; <$client>; close $client;
$named = IO::Socket::UNIX->new(Local => "\\0left", Listen => 1) or die "unix: $!";
fork or sleep 600;
"""
LEAVES = f"""
$bytes = "x"; $bytes x= 40 << 20;
defined shmget(7, 4096, 01600) && defined semget(7, 1, 01600) && defined msgget(7, 01600) or die;
($type, $name, $value) = ("user", "runfleet-left", "x");
syscall({ADD_KEY}, $type, $name, $value, 1, -4);
"""
# A resident. Each call names one of these subs, and the answer says what the resident can find.
KEEPS = r"""
$| = 1;
$address = pack "SnC4x8", 2, 7000, 127, 0, 0, 1;
sub plant {
    $memory = 1;
    open my $file, ">", "$_/planted" or die for qw(/workspace /tmp /dev/shm);
    defined shmget(7, 4096, 01600) or die;
    socket(SERVER, 2, 1, 0) && bind(SERVER, $address) && listen(SERVER, 9) or die;
    fork or exec "tail", "-f", "/dev/null";
    select undef, undef, undef, 0.01 until running();
    print "planted"; print STDERR "planted";
}
sub running { grep { open my $file, "<", $_; <$file> eq "tail\n" } glob "/proc/[0-9]*/comm" }
sub spin { my $end = (times)[0] + 0.2; 1 while (times)[0] < $end }
sub work { my $bytes = "x"; $bytes x= 40 << 20; undef $bytes; fork or spin(), exit; spin(); wait }
sub forks { for (1 .. 200) { (fork // last) or sleep 600 } }
sub burst { my $bytes = "x"; $bytes x= 300 << 20 }
sub fill { open my $file, ">", "/tmp/big"; print $file "x" x (6 << 20) }
sub end { exit }
sub look {
    socket my $client, 2, 1, 0;
    @found = grep { -e "$_/planted" } qw(/workspace /tmp /dev/shm);
    push @found, "memory" if $memory;
    push @found, "segment" if defined shmget(7, 0, 0);
    push @found, "process" if running();
    push @found, "port" if connect $client, $address;
}
print qq({"ready": true}\n);
while (<STDIN>) {
    my ($id, $action) = /"id": *"(\w+)".*"do": *"(\w+)"/;
    @found = ();
    &$action();
    print qq({"id": "$id", "output": {"found": "@found"}}\n);
}
"""
ALL_THAT_IS_PLANTED = "/workspace /tmp /dev/shm memory segment process port"
PERL_FILES = {"forks.pl": FORKS, "listens.pl": LISTENS, "leaves.pl": LEAVES}
LARGE = "perl -e '$a = 1; $a x= 240 << 20'"  # Perl copies it, which still fits memory_mb.
OUTPUT_FILE = {"output_mode": "output_file_json"}


def limits(**amounts):
    return {"resource_limits": amounts}


PROBES = {
    "idle": (["/usr/bin/true"], {}),
    "neighbour": (f"echo mine >/tmp/file; {WAIT} cat /tmp/file", {}),
    "memory": (f"{WAIT} perl -e '$a = 1; $a x= 200 << 20'", limits(memory_mb=32)),
    "bursts": ("perl -e '$a = 1; $a x= 300 << 20'", limits(memory_mb=128)),
    "fails": ("exit 1", limits(memory_mb=128)),
    "fits": ("perl -e '$a = 1; $a x= 40 << 20'", limits(memory_mb=128)),
    "cramped": ("perl -e '$a = 1; $a x= 40 << 20'", limits(memory_mb=32)),
    "processes": (f"{WAIT} exec perl forks.pl", limits(max_processes=5)),
    "cpu": (
        f"{WAIT} date +%s%3N; perl -e 'fork; 1 while (times)[0] + (times)[1] < 0.15; wait'; "
        "date +%s%3N",
        limits(cpu_cores=0.2),
    ),
    "disk": (
        f"{WAIT} for place in /workspace /tmp /dev/shm; do "
        "head -c 2M /dev/zero >$place/big && echo $place; done",
        {"extras": {"disk_mb": 5}},
    ),
    "disks": (
        f"{WAIT} rm /tmp/.gitconfig && for place in /workspace /tmp /dev/shm; do "
        "head -c 6M /dev/zero >$place/big; wc -c <$place/big; done",
        {"extras": {"disk_mb": 5}},
    ),
    "inodes": (
        f"{WAIT} perl -e '$n++ while $n < 9999 && mkdir $n + 1; print $n'",
        {"extras": {"disk_mb": 1}},
    ),
    "output": (f"{WAIT} yes {'x' * 999} | tee /dev/stderr | head -c 3M", {}),
    "grandchild": (f"(setsid sh -c 'trap \"\" HUP TERM; exec tail -f /dev/null' &); {WAIT} :", {}),
    "files": (
        "ls -A / /etc /tmp; ls -A /var/tmp /var/log /var/lib/dpkg /dev/.cgroups/*; "
        "echo in-var $(ls -A /var); "
        "for place in / /usr /etc /dev /proc/sys/kernel/* "
        "/sys/fs/cgroup/* /sys/fs/cgroup/*/* /sys/devices/system/cpu/online "
        "/tmp /dev/shm /workspace; do test -w $place && echo writable $place; done; true",
        {},
    ),
    "writable": (
        "find / -path /proc -prune -o -type d -writable -print 2>/dev/null; "
        "find /proc/sys /var/tmp -type f -writable -o -name 'runfleet-test.*'; true",
        {},
    ),
    "limits": (
        "cd /sys/fs/cgroup; cat memory.max pids.max memory/memory.limit_in_bytes pids/pids.max; "
        "cat /proc/self/oom_score_adj; nproc; find . -mindepth 2 -type d",
        limits(memory_mb=48, max_processes=20),
    ),
    "large": (LARGE, {"side_effect": True}),
    "large-once": (f"test $RUNFLEET_ATTEMPT = 2 || {LARGE} | cat", {}),
    "inherits": ("env; cat /proc/[0-9]*/environ; echo; echo descriptors; ls /proc/self/fd", {}),
    "looks": (f"{WAIT} cat /proc/[0-9]*/comm; ls /tmp", {}),
    "leaves": ("touch left /tmp/left /dev/shm/left && perl leaves.pl && perl listens.pl", {}),
    "finds": (
        "find /workspace /tmp /dev/shm -name left; grep -s runfleet-left /proc/keys; "
        "tail -q -n +2 /proc/sysvipc/* /proc/net/unix; perl listens.pl",
        {},
    ),
    "stays": (
        "find /tmp /dev/shm -name left; grep -hx perl /proc/[0-9]*/comm; "
        "test -e /tmp/left || { touch /tmp/left /dev/shm/left && perl listens.pl; }",
        {"extras": {"accepts_files": True}},
    ),
    "regular": ('echo "{}" >"$ZEROTH_OUTPUT_FILE"', OUTPUT_FILE),
    "link": ('echo "{}" >real; ln -s real "$ZEROTH_OUTPUT_FILE"', OUTPUT_FILE),
    "link-out": ('ln -s ../../../etc/passwd "$ZEROTH_OUTPUT_FILE"', OUTPUT_FILE),
    "fifo": ('mkfifo "$ZEROTH_OUTPUT_FILE"', OUTPUT_FILE),
}
# Emulation and engines are too slow for the sanitizers, and other tests run the same code there.
LEG_NAMES = [
    name
    for name, kind in LEGS.items()
    if not ((kind.in_guest or kind.engine_name) and is_sanitized())
]


def write_resident(units, name, version=1):
    extras = {"resident": {}, "disk_mb": 5}
    fields = {"version": version, "side_effect": False, **limits(memory_mb=128, max_processes=8)}
    write_unit(units, name, ["perl", "keeps.pl"], {"keeps.pl": KEEPS}, extras, **fields)


@pytest.fixture(scope="module")
def workbench():
    path = scratch_folder()
    for name, (script, fields) in PROBES.items():
        fields = {"output_mode": "text_stdout", "side_effect": False, **fields}
        files = {file: text for file, text in PERL_FILES.items() if file in script}
        write_unit(path / "units", name, script, files, **fields)
    for name, version in (("keeps", 1), ("keeps", 2), ("twin", 1)):
        write_resident(path / "units", name, version)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="module", params=LEG_NAMES)
def leg(request, workbench):
    kind = LEGS[request.param]
    with kind(request.getfixturevalue("guest" if kind.in_guest else "local")) as leg:
        leg.engine = kind.engine_name and request.getfixturevalue(kind.engine_name)
        leg.open(workbench / "units")
        first = leg.ask("idle")
        assert first["status"] == "succeeded", first["message"]
        assert first["sandbox"]["enforced_by"] == leg.enforced_by
        yield leg


def beside_a_neighbour(leg, probe):
    """Gives the result of a probe that ran wholly beside another run, and left that unharmed."""
    gate = leg.hold(probe)
    neighbour_gate = leg.hold("neighbour")
    leg.open_gates(gate)
    result = leg.receive()
    leg.open_gates(neighbour_gate)
    neighbour = leg.receive()
    assert (neighbour["status"], neighbour["stdout"]) == ("succeeded", "mine\n")
    return result


def test_too_much_memory_ends_only_that_run(leg):
    result = beside_a_neighbour(leg, "memory")
    if leg.enforced_by == "cgroup":
        assert verdict(result) == ("failed", "out_of_memory")
        assert 24 * MIB < result["usage"]["peak_memory_bytes"] < 34 * MIB
    else:
        assert result["status"] == "failed" and "Out of memory" in result["stderr"]


def test_processes_are_limited(leg):
    result = beside_a_neighbour(leg, "processes")
    assert result["stdout"] == "4\n"
    if leg.enforced_by == "cgroup":
        assert result["message"].endswith("processes and threads; raise max_processes")
        assert leg.ask("idle")["message"] is None


def test_a_run_finds_its_own_limits_and_is_the_kernels_first_victim(leg):
    if leg.engine:
        pytest.skip("an engine shows the limits in its own way; see test_docker.py")
    shown = [str(48 * MIB), "20"] if leg.enforced_by == "cgroup" else []
    assert lines(leg.ask("limits")["stdout"]) == [*shown, "1000", "1"]


def test_a_host_that_is_short_of_memory_kills_the_run_and_says_so(leg):
    if not leg.cgroups:
        pytest.skip("this leg has no cgroup that holds both the worker and its runs")
    with leg.short_of_memory():
        guarded, unguarded = leg.ask("large"), leg.ask("large-once")
    assert verdict(guarded) == ("failed", "host_out_of_memory") and guarded["attempt"] == 1
    assert (unguarded["status"], unguarded["attempt"]) == ("succeeded", 2)


def test_cpu_is_limited_or_the_result_does_not_claim_it(leg):
    result = beside_a_neighbour(leg, "cpu")
    assert result["status"] == "succeeded"
    if leg.enforced_by == "cgroup":
        assert result["sandbox"]["limits"]["cpu_cores"] == 0.2
        assert result["usage"]["cpu_ms"] >= 250
        started_ms, ended_ms = map(int, lines(result["stdout"]))
        assert ended_ms - started_ms > 1100
    else:
        assert "cpu_cores" not in result["sandbox"]["limits"]


def test_one_disk_limit_covers_all_that_is_writable_or_the_result_says_otherwise(leg):
    result = beside_a_neighbour(leg, "disks" if leg.engine else "disk")
    if leg.engine:
        assert lines(result["stdout"]) == [str(5 * MIB)] * 3
        assert "disk_total" in result["sandbox"]["container"]["not_enforced"]
    else:
        assert lines(result["stdout"]) == ["/workspace", "/tmp"]
    assert "No space left" in result["stderr"]
    assert result["message"].endswith("limit of 5 MB of files; raise disk_mb")
    if leg.engine_name != "podman":  # There only the limit on memory bounds them.
        assert 1000 < int(beside_a_neighbour(leg, "inodes")["stdout"]) < 1300


def test_a_flood_of_output_is_capped(leg):
    result = beside_a_neighbour(leg, "output")
    assert verdict(result) == ("failed", "output_too_large")
    for stream in ("stdout", "stderr"):
        assert (set(result[stream]), result[f"{stream}_truncated"]) == ({"x", "\n"}, True)
        assert MIB / 16 < len(result[stream]) <= MIB  # A result must also fit a Kafka record.


def test_a_grandchild_that_holds_the_pipes_neither_delays_the_result_nor_survives(leg):
    gate = leg.hold("grandchild")
    (pid,) = until(
        lambda: [pid for pid, name in leg.processes().items() if name == "tail"], "the grandchild"
    )
    leg.open_gates(gate)
    assert leg.receive()["status"] == "succeeded"
    assert leg.shell(f"test -e /proc/{pid} || echo gone") == "gone"


def test_a_run_sees_no_host_file_outside_its_root(leg):
    if leg.engine:  # Its root is the image. Only the kernel's own files and memory are writable.
        writable = set(lines(leg.ask("writable")["stdout"]))
        podmans = {"/run", "/var/tmp", "/sys/fs/cgroup"} if leg.engine_name == "podman" else set()
        assert writable - podmans == {"/tmp", "/dev/shm", "/dev/mqueue", "/workspace"}
        return
    seen = lines(leg.ask("files")["stdout"])
    assert {"usr", "workspace", "passwd"} <= set(seen)
    assert not {"home", "root", "run", "shadow", "machine-id", "host-file"} & set(seen)
    assert not [line for line in seen if line.startswith(("/var", "/dev/.cgroups"))]
    (in_var,) = (set(line.split()[1:]) for line in seen if line.startswith("in-var"))
    assert in_var <= {"cache", "lib"}
    writable = [line.split()[1] for line in seen if line.startswith("writable ")]
    # The mode of ns_last_pid says 666, but writing it takes a capability.
    assert [place for place in writable if not place.endswith("/ns_last_pid")] == [
        *("/tmp", "/dev/shm", "/workspace")
    ]


def test_a_run_has_no_variable_or_descriptor_of_the_worker(leg):
    variables, descriptors = leg.ask("inherits")["stdout"].split("descriptors\n")
    assert "RUNFLEET_RUN_ID=" in variables and "hunter2" not in variables
    assert descriptors.split() == ["0", "1", "2", "3"]  # The last is the listing's own.


def test_a_run_sees_neither_the_processes_nor_the_files_of_another(leg):
    result = beside_a_neighbour(leg, "looks")
    assert (result["stdout"], result["stderr"]) == (
        "runfleet-guest\nsh\n" if leg.engine else "sh\n",
        "",
    )


def test_a_run_finds_nothing_that_the_last_in_its_slot_left(leg):
    first, second = leg.ask("leaves"), leg.ask("finds")
    assert (first["status"], first["stderr"]) == ("succeeded", "")
    assert (second["status"], second["stderr"]) == ("succeeded", "")
    # A container's guest talks to itself over a connected pair of SOCK_SEQPACKET sockets.
    assert [line.split()[4:6] for line in lines(second["stdout"])] == (
        [["0005", "03"]] * 2 if leg.engine else []
    )
    assert first["usage"]["peak_memory_bytes"] > 40 * MIB
    if leg.enforced_by == "cgroup":
        assert second["usage"]["peak_memory_bytes"] < 30 * MIB


def test_a_run_has_its_own_memory_limit_and_peak_and_no_kill_of_the_last_in_its_slot(leg):
    results = [leg.ask(unit) for unit in ("bursts", "fails", "fits", "fails", "cramped", "fits")]
    burst = "out_of_memory" if leg.enforced_by == "cgroup" else "nonzero_exit"
    reasons = [burst, "nonzero_exit", None, "nonzero_exit", burst, None]
    assert [result["reason"] for result in results] == reasons
    if leg.enforced_by == "cgroup":
        is_small = [result["usage"]["peak_memory_bytes"] < 20 * MIB for result in results]
        assert is_small == [False, True, False, True, False, False]


def call(leg, action, unit="keeps@1", **fields):
    request = {"unit": unit, "input": {"do": action}, **fields}
    leg.shell(f"echo '{json.dumps(request)}' >&7")
    return leg.receive()


def traces(result):
    return result["output"]["found"], result["stdout"] + result["stderr"]


def await_no_resident(leg):
    until(lambda: not {"perl", "tail"} & set(leg.processes().values()), "the residents' end")


def test_nothing_passes_through_a_resident_to_another_unit_version_limit_or_secret(leg):
    secret = {"secrets": {"KEY": "key"}}
    assert traces(call(leg, "plant", **secret)) == ("", "planted" * 2)
    for other in ({}, {"unit": "keeps@2", **secret}, {"limits": {"cpu_cores": 0.9}, **secret}):
        assert traces(call(leg, "look", **other)) == ("", ""), other
        call(leg, "end", **other)
    assert traces(call(leg, "look", **secret)) == (ALL_THAT_IS_PLANTED, "")
    leg.shell("echo second-value >secrets/key")
    assert traces(call(leg, "look", **secret)) == ("", "")
    call(leg, "end", **secret)

    call(leg, "plant")
    assert traces(call(leg, "look", "twin")) == ("", "")
    for unit in ("twin", "keeps@1"):
        call(leg, "end", unit)
    await_no_resident(leg)


def test_each_run_of_a_resident_has_its_own_usage_and_limits_met(leg):
    heavy, light, fatal = (call(leg, action) for action in ("work", "look", "burst"))
    assert [each["sandbox"]["reused"] for each in (heavy, light, fatal)] == [False, True, True]
    assert light["sandbox"]["enforced_by"] == leg.enforced_by
    assert heavy["usage"]["cpu_ms"] > 350 and light["usage"]["cpu_ms"] < 200
    assert heavy["usage"]["peak_memory_bytes"] > 40 * MIB
    assert 0 < light["usage"]["peak_memory_bytes"] < 20 * MIB
    assert fatal["usage"]["cpu_ms"] <= fatal["usage"]["wall_ms"] + 50
    has_cgroup = leg.enforced_by == "cgroup"
    assert verdict(fatal) == ("failed", "out_of_memory" if has_cgroup else "nonzero_exit")

    # A resident that has met a limit would fail the next run too, so that gets a new one.
    for action, limit in [("fill", "disk_mb")] + [("forks", "max_processes")] * has_cgroup:
        result = call(leg, action)
        assert (result["status"], result["sandbox"]["reused"]) == ("succeeded", False)
        assert result["message"].endswith(f"raise {limit}")
    await_no_resident(leg)


def test_nothing_passes_through_a_resident_to_another_tenant(fleet):
    write_resident(fleet.units, "keeps")
    topics = {
        fleet.topic(name): {"tenant": name, "results_topic": fleet.topic(f"{name}-results")}
        for name in ("north", "south")
    }
    flag = f"--topics={json.dumps(topics)}"
    fleet.cli("topics", "create", "--partitions=1", flag)
    fleet.start(flag)

    def ask(tenant, action, number):
        fleet.send({"run_id": action, "unit": "keeps", "input": {"do": action}}, topic=tenant)
        results = fleet.results(number, f"{tenant}-results")
        return traces(next(each for each in results if each["run_id"] == action))

    ask("north", "plant", 1)
    assert ask("south", "look", 1) == ("", "")
    assert ask("north", "look", 2) == (ALL_THAT_IS_PLANTED, "")


def test_links_and_fifos_in_place_of_the_output_file_are_refused(leg):
    assert leg.ask("regular")["output"] == {}
    for probe in ("link", "link-out", "fifo"):
        result = leg.ask(probe)
        assert verdict(result) == ("failed", "output_unreadable"), probe
        assert "must be a regular file" in result["message"]


def test_runs_leak_no_process_descriptor_mount_cgroup_or_file(leg):
    for gate in [leg.hold("neighbour") for _ in range(SLOTS)]:  # Every slot is made.
        leg.open_gates(gate)
        leg.receive()
    before = leg.census()
    runs = min(leg.leak_runs, 100) if is_sanitized() else leg.leak_runs
    assert leg.count_successes("idle", runs) == runs
    assert leg.census() == before


def test_only_its_own_workspace_finds_what_stays_in_a_kept_sandbox(leg):
    """The probe fails if its port is taken."""

    def found(workspace, **fields):
        result = leg.ask("stays", workspace=workspace, **fields)
        assert result["status"] == "succeeded", (result["message"], result["stderr"])
        return lines(result["stdout"])

    assert found("first", keep_alive_seconds=600) == []
    assert found("second", keep_alive_seconds=600) == []
    assert found("third") == []
    for workspace in ("first", "second"):
        assert found(workspace, keep_alive_seconds=0) == ["/tmp/left", "/dev/shm/left", "perl"]
    assert found("first") == []


def test_a_worker_that_ends_leaves_no_cgroup_of_a_run_and_no_file(leg):
    """The last test of each leg. On v2, the leaf that the worker moved to outlasts it."""
    call(leg, "plant")
    family = " ".join(pid for pid, name in leg.processes().items() if name in ("perl", "tail"))
    assert len(family.split()) == 2
    leg.stop()
    assert leg.shell(f"for pid in {family}; do test ! -e /proc/$pid || echo $pid; done") == ""
    left = set(leg.cgroups_beneath()) - set(leg.cgroups)
    assert left <= {f"{cgroup}/runfleet-main" for cgroup in leg.cgroups}
    assert leg.shell("ls -A state") == ""
    assert not leg.engine or (leg.engine.containers(), leg.engine.volumes()) == ([], [])


def assert_keeps_its_cgroup_until_a_kill(leg):
    def cgroups_after(unit):
        leg.ask(unit)
        return leg.shell(f"find {leg.cgroups[0]} -name 'slot-*' -printf '%i\\n'")

    assert len({cgroups_after("fails") for _ in range(8)}) < 8
    assert cgroups_after("bursts") != cgroups_after("fails")


def test_on_v1_a_slot_keeps_a_clean_memory_cgroup(local, workbench):
    with V1(local) as leg:
        leg.open(workbench / "units")
        if not leg.shell(f"find {leg.cgroups[0]} -name 'memory.memsw.*'"):
            pytest.skip("this host does not account for swap, so no cgroup is known to be clean")
        assert_keeps_its_cgroup_until_a_kill(leg)


if not is_sanitized():

    def test_on_v2_a_slot_keeps_a_clean_cgroup_from_linux_6_12(folder, workbench):
        machine = virtual_machine(folder, "linux-image-6.12-amd64")
        with contextlib.closing(machine), V2(machine) as leg:
            leg.open(workbench / "units")
            assert_keeps_its_cgroup_until_a_kill(leg)
            test_a_run_has_its_own_memory_limit_and_peak_and_no_kill_of_the_last_in_its_slot(leg)
            test_a_run_finds_nothing_that_the_last_in_its_slot_left(leg)
            test_each_run_of_a_resident_has_its_own_usage_and_limits_met(leg)

    def test_on_v2_a_step_begins_in_its_cgroup_and_has_no_clone3_itself(guest):
        request = '{"exec": {"argv": ["perl", "-e", "syscall 435, 0, 0; print 0 + $!"]}}'
        trace = "strace -fqq --seccomp-bpf -e trace=clone3,vfork -o /tmp/clones"
        output = guest(f"echo '{request}' | {trace} {guest.program} once --allow=exec --slots=1")
        assert f'"stdout":"{errno.ENOSYS}"' in output
        clones = guest("cat /tmp/clones")
        assert "CLONE_INTO_CGROUP" in clones and "vfork(" not in clones

    def test_limits_hold_in_a_container_whose_top_cgroup_holds_processes(guest, workbench):
        with V2Container(guest) as leg:
            leg.open(workbench / "units")
            assert verdict(beside_a_neighbour(leg, "memory")) == ("failed", "out_of_memory")

    def test_outside_a_container_no_other_process_is_moved(guest, workbench):
        with V2Shared(guest) as leg:
            leg.open(workbench / "units")
            result = leg.ask("idle")
            assert verdict(result) == ("rejected", "isolation_unavailable")
            assert "other processes share it" in result["message"]
            assert leg.cgroups_beneath() == leg.cgroups
