"""Real load for the edge: CPU hogs, a throttled disk and a poor link.  Each is removed when its block ends."""
import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Cluster, free_port

MAX_SECONDS = 900  # after which a forgotten process ends by itself


@contextmanager
def child(core: int, code: str) -> Iterator[subprocess.Popen[bytes]]:
    """In a session of its own, because the kernel shares a core out by session."""
    process = subprocess.Popen(["taskset", "-c", str(core), sys.executable, "-B", "-c",
                                f"import signal; signal.alarm({MAX_SECONDS})\n{code}"],
                               start_new_session=True, cwd=Path(__file__).parent, stdout=subprocess.PIPE)
    try:
        assert process.stdout and process.stdout.readline() == b"ready\n"
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def hogs(core: int, running: bool = True) -> Iterator[Callable[[bool], None]]:
    """Four busy loops.  Yields a function that pauses or resumes them."""
    spin = "print('ready', flush=True)\nwhile True: pass"
    with child(core, spin) as a, child(core, spin) as b, child(core, spin) as c, child(core, spin) as d:
        def run(wanted: bool) -> None:
            for process in (a, b, c, d):
                process.send_signal(signal.SIGCONT if wanted else signal.SIGSTOP)

        run(running)
        yield run


def forget_files(cluster: Cluster) -> None:
    """Drops the cluster's segment files from the kernel's cache."""
    for path in cluster.folder.glob("ced_fdw/*/*"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def can_throttle() -> bool:
    return os.access("/sys/fs/cgroup/blkio", os.W_OK) or os.access("/sys/fs/cgroup/cgroup.subtree_control", os.W_OK)


@contextmanager
def throttled(cluster: Cluster, pid: int, megabytes: int) -> Iterator[None]:
    """Limits one backend's reads from the disk that holds the cluster."""
    number = cluster.folder.stat().st_dev
    disk = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
    device = ((disk.parent if (disk / "partition").exists() else disk) / "dev").read_text().strip()
    old_style = Path("/sys/fs/cgroup/blkio").exists()
    root = Path("/sys/fs/cgroup/blkio" if old_style else "/sys/fs/cgroup")
    group = root / f"ced_bench_{os.getpid()}"
    homes = {line.split(":")[1]: line.split(":/")[1] for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()}

    def limit(rate: int | None) -> None:
        if old_style:
            (group / "blkio.throttle.read_bps_device").write_text(f"{device} {rate or 0}")
        else:
            (group / "io.max").write_text(f"{device} rbps={rate or 'max'}")

    group.mkdir()
    try:
        limit(megabytes * 10**6)
        (group / "cgroup.procs").write_text(str(pid))
        yield
        limit(None)
        time.sleep(0.5)  # for read-ahead that is still queued, which would slow the next query
    finally:
        for member in (group / "cgroup.procs").read_text().split():
            (root / homes["blkio" if old_style else ""] / "cgroup.procs").write_text(member)
        group.rmdir()


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, megabits: float, delay: float) -> None:
    """Copies one direction of a connection, as a line of this speed and length would."""
    loop = asyncio.get_running_loop()
    free_at = 0.0

    def deliver(data: bytes) -> None:
        if not writer.is_closing():
            writer.write(data)

    try:
        while data := await reader.read(16384):
            free_at = max(free_at, loop.time()) + len(data) * 8e-6 / megabits
            loop.call_at(free_at + delay, deliver, data)
            if free_at - loop.time() > 0.01:
                await asyncio.sleep(free_at - loop.time() - 0.005)
    except ConnectionError:
        pass
    loop.call_at(max(free_at, loop.time()) + delay + 1e-6, writer.close)


async def relay(port: int, target: int, megabits: float, round_trip: float) -> None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(carry(reader, far_writer, megabits, round_trip / 2),
                             carry(far_reader, writer, megabits, round_trip / 2))

    server = await asyncio.start_server(serve, "127.0.0.1", port)
    print("ready", flush=True)
    await server.serve_forever()


@contextmanager
def poor_link(core: int, target: int, megabits: float, round_trip: float) -> Iterator[int]:
    """Yields a loopback port that leads to the target port over such a link."""
    port = free_port()
    with child(core, f"import asyncio, loads; asyncio.run(loads.relay({port}, {target}, {megabits}, {round_trip}))"):
        yield port


def wait_for_calm(cluster: Cluster) -> None:
    while cluster.session.value("SELECT short_of IS NOT NULL FROM ced.pressure"):
        time.sleep(0.1)
