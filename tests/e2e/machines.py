"""A shell on this host, or in a virtual machine that has cgroup v2. Tests drive both alike."""

import contextlib
import os
import platform
import secrets
import select
import shutil
import subprocess

import pytest
from harness import BIN, PATIENCE, ROOT, run, write_files

# With addresses that are not random, QEMU translates each program once and not at every start.
KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet panic=-1 norandmaps nokaslr mitigations=off no_timer_check "
    "cryptomgr.notests init_on_alloc=0"
)
# pivot_root() does not work from an initramfs, so the guest moves to a tmpfs. It has swap, as
# only then does a limit on memory that forgets swap show.
GUEST_INIT = """#!/busybox sh
set -e
export PATH=/bin
/busybox mkdir -p /bin /new
/busybox --install -s /bin
for module in $(cat /modules/order); do insmod "/modules/$module.ko"; done
mount -t tmpfs -o mode=755 root /new
cd /new
mkdir -p dev etc proc run sys tmp usr var/tmp
chmod 1777 tmp var/tmp
for name in bin sbin lib lib64; do ln -s "usr/$name" "$name"; done
cp /runfleet-worker .
printf 'root:x:0:0::/:/bin/sh\\nnobody:x:65534:65534::/:/bin/sh\\n' >etc/passwd
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 usr usr
mount -t devtmpfs dev dev
mount -t proc proc proc
mount -t sysfs sys sys
CGROUP_MOUNTS
mkswap dev/vda
swapon dev/vda
until [ -e dev/vport*p1 ]; do sleep 0.1; done
export PATH=/usr/sbin:/usr/bin
exec /busybox switch_root /new /bin/sh -c 'port=$(echo /dev/vport*p1); exec sh <>"$port" >&0'
"""
CGROUP_MOUNTS = {
    1: """mount -t tmpfs cgroups sys/fs/cgroup
for name in memory cpu pids; do
    mkdir "sys/fs/cgroup/$name"
    mount -t cgroup -o "$name" cgroup "sys/fs/cgroup/$name"
done""",
    2: """mount -t cgroup2 -o nsdelegate cgroup sys/fs/cgroup
echo '+memory +cpu +pids' >sys/fs/cgroup/cgroup.subtree_control""",
}


class Shell:
    """One `sh` that lasts, so that its variables, descriptors and jobs do too."""

    def __init__(self, argv, program, console=None):
        self.program = program
        self.console = console
        self.process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/"
        )

    def __call__(self, script):
        """Gives what the script prints. Its last command must succeed."""
        mark = secrets.token_hex(8)
        self.process.stdin.write(f"{{ {script}\n}} </dev/null 2>&1; echo $? {mark}\n".encode())
        self.process.stdin.flush()
        text = bytearray()
        while not text.endswith(f"{mark}\n".encode()):
            ready, _, _ = select.select([self.process.stdout], [], [], 2 * PATIENCE)
            chunk = os.read(self.process.stdout.fileno(), 1 << 20) if ready else b""
            if not chunk:
                self.process.kill()  # So that what follows fails at once.
                pytest.fail(f"{script[:200]}: no end: {text[-500:]} {self.last_words()}")
            text += chunk
        output, _, status = text[: -len(mark) - 2].decode().rpartition("\n")
        assert status == "0", f"{script[:200]}: {output} {status}"
        return output

    def last_words(self):
        return self.console.read_text(errors="replace")[-2000:] if self.console else ""

    def close(self):
        self.process.kill()
        with contextlib.suppress(BrokenPipeError):
            self.process.communicate()


def this_host():
    return Shell(["sh"], BIN / "runfleet-worker")


def is_sanitized():
    return b"__asan_init" in (BIN / "runfleet-worker").read_bytes()


def make_initramfs(kernel, folder, cgroup_version):
    tree = folder / "initramfs"
    shutil.copytree(kernel, tree, ignore=shutil.ignore_patterns("vmlinuz"))
    shutil.copy(BIN / "runfleet-worker", tree)
    write_files(tree, {"init": GUEST_INIT.replace("CGROUP_MOUNTS", CGROUP_MOUNTS[cgroup_version])})
    run("sh", "-c", "find . | ./busybox cpio -o -H newc >../initrd", cwd=tree)
    return folder / "initrd"


def virtual_machine(folder, package="linux-image-amd64", cgroup_version=2, cores=1):
    """It is emulated, has no network device, and sees of this host only /usr, read-only."""
    if platform.machine() != "x86_64" or not shutil.which("qemu-system-x86_64"):
        pytest.skip("cgroup v2 is tested in qemu-system-x86_64, on x86_64; run ops/setup test")
    fetch = [ROOT / "ops/kernel", package]
    fetched = subprocess.run(fetch, capture_output=True, text=True, check=False)
    if fetched.returncode != 0:
        pytest.skip(f"there is no kernel to boot: {fetched.stderr.strip()}")
    kernel = fetched.stdout.strip()
    with (folder / "swap").open("w") as swap:
        swap.truncate(512 << 20)
    argv = [
        *("setpriv", "--pdeathsig=KILL"),
        *("qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-smp", str(cores), "-no-reboot"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-serial", f"file:{folder}/console"),
        *(
            "-kernel",
            f"{kernel}/vmlinuz",
            "-initrd",
            make_initramfs(kernel, folder, cgroup_version),
        ),
        *("-append", KERNEL_ARGUMENTS),
        *("-virtfs", "local,path=/usr,mount_tag=usr,security_model=none,readonly=on"),
        *("-drive", f"file={folder}/swap,format=raw,if=virtio,cache=unsafe"),
        *("-device", "virtio-serial", "-chardev", "stdio,id=shell,signal=off"),
        *("-device", "virtserialport,chardev=shell"),
    ]
    return Shell(argv, "/runfleet-worker", folder / "console")
