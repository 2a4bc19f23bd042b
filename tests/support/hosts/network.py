"""Several hosts on this machine, each with its own name, address, disk and processes.

They are Linux namespaces around one switch, which has no link to this machine's own network.
They end when the process that created them exits, for whatever reason.
"""

import os
import shlex
import shutil
import subprocess
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import psutil
import pytest

UID = 1000  # of every host's one ordinary user
SYSTEM = ("usr", "bin", "sbin", "lib", "lib64")
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
ALL_NAMESPACES = ("--net", "--uts", "--ipc", "--mount", "--pid")


def require_programs(packages, *programs):
    if missing := [name for name in programs if not shutil.which(name, path=PATH)]:
        pytest.skip(f"needs {', '.join(missing)}: apt-get install {packages}")


def _create_namespaces(namespaces, script):
    """Run `script` in new namespaces, which exist until the returned process's stdin closes."""
    init_process = subprocess.Popen(
        ["unshare", *namespaces, "--fork", "--kill-child", "sh", "-ec", f"{script}\necho; cat; :"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"PATH": PATH},
    )
    assert init_process.stdout.readline(), "the namespaces could not be set up"
    return init_process


def _run_ip(init_process, *commands):
    command = ["nsenter", f"--target={init_process.pid}", "--net", "ip", "-batch", "-"]
    subprocess.run(command, input="\n".join(commands), text=True, check=True, env={"PATH": PATH})


class Network(AbstractContextManager):
    def __init__(self, directory, names):
        require_programs("iproute2 util-linux", "ip", "unshare", "nsenter")
        if os.geteuid() or subprocess.run(["unshare", *ALL_NAMESPACES, "true"]).returncode:
            pytest.skip("test hosts need root, and permission to create namespaces")
        self.directory, self.hosts = directory, {}
        self.addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, 1)}
        self.switch = _create_namespaces(["--net"], "ip link add name switch up type bridge")

    def add_host(self, name, user, **options):
        self.hosts[name] = Host(self, name, user, **options)
        self.hosts[name].boot()
        return self.hosts[name]

    def __exit__(self, *_):
        for host in self.hosts.values():
            host.kill()
        self.switch.communicate()


class Host:
    """A host that sees only this machine's programs, `shared` (read-only) and `volumes`.

    Both map a path on the host to one on this machine. Every command runs as `user`.
    """

    def __init__(self, network, name, user, environment=(), shared=(), volumes=(), etc=()):
        self.network, self.name, self.user = network, name, user
        self.address, self.home = network.addresses[name], f"/home/{user}"
        self.environment = {"PATH": PATH, "HOME": self.home, "LANG": "C.UTF-8"} | dict(environment)
        self.directory = network.directory / name
        self._shared, self._volumes, self._init_process = dict(shared), dict(volumes), None
        self._programs = []
        for directory in ("dev", "etc", "proc", "sys", "tmp", "var/tmp"):
            self.resolve_path(directory).mkdir(parents=True)
        for directory in ("tmp", "var/tmp"):
            self.resolve_path(directory).chmod(0o1777)
        self.create_user_directory(self.home)
        (self.directory / "etc").mkdir()
        for file, content in (self._get_etc_files() | dict(etc)).items():
            (self.directory / "etc" / file).write_text(content)

    def resolve_path(self, path):
        """Return the path on this machine of the host's `path`."""
        return self.directory / "disk" / str(path).lstrip("/")

    def create_user_directory(self, path):
        """Create the directory `path` if necessary, and give it and its content to the user."""
        self.resolve_path(path).mkdir(parents=True, exist_ok=True)
        subprocess.run(["chown", "-hR", f"{UID}:{UID}", self.resolve_path(path)], check=True)

    @property
    def is_up(self):
        return self._init_process is not None

    def boot(self):
        self._init_process = _create_namespaces(
            ALL_NAMESPACES, "\n".join(map(shlex.join, self._list_boot_commands()))
        )
        # The same hardware address after a restart, or its neighbours would not find it at first.
        mac_address = f"02:00:00:00:00:{int(self.address.rpartition('.')[2]):02x}"
        peer = f"peer name eth0 address {mac_address} netns {self._init_process.pid}"
        _run_ip(self.network.switch, f"link add name {self.name} up master switch type veth {peer}")
        address = f"address add {self.address}/24 dev eth0"
        # HDFS tries a dead host in every write for ten minutes. Each try would take 3 s to fail.
        short_arp_timeout = "ntable change name arp_cache dev eth0 retrans 100"
        _run_ip(
            self._init_process,
            "link set dev lo up",
            address,
            short_arp_timeout,
            "link set dev eth0 up",
        )

    def kill(self):
        """Simulate a power failure: no peer is notified that its connections have closed."""
        if self.is_up:
            _run_ip(self.network.switch, f"link delete dev {self.name}")
            self._init_process.communicate()
            for program in self._programs:
                program.wait()
            self._init_process, self._programs = None, []

    @contextmanager
    def disconnect(self):
        _run_ip(self.network.switch, f"link set dev {self.name} nomaster")
        try:
            yield
        finally:
            _run_ip(self.network.switch, f"link set dev {self.name} master switch")

    def read_log(self, name):
        return (self.directory / f"{name}.log").read_text(errors="replace")

    def start(self, name, *arguments, **variables):
        """Start a program in the background. `read_log(name)` returns its output."""
        with (self.directory / f"{name}.log").open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._programs.append(
                subprocess.Popen(self._wrap_command(arguments, variables), **streams)
            )
        return self._programs[-1]

    def try_run(self, *arguments, **variables):
        command = self._wrap_command(arguments, variables)
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def run(self, *arguments, **variables):
        """Run a program that must succeed, and return its standard output."""
        result = self.try_run(*arguments, **variables)
        assert result.returncode == 0, f"{self.name}: {arguments}\n{result.stdout}{result.stderr}"
        return result.stdout

    def _wrap_command(self, arguments, variables):
        first_process = psutil.Process(self._init_process.pid).children()[0]
        return [
            *("nsenter", f"--target={first_process.pid}", *ALL_NAMESPACES),
            *(shutil.which("chroot", path=PATH), f"--userspec={UID}:{UID}", self.resolve_path("/")),
            *("env", "--ignore-environment", f"--chdir={self.home}"),
            *(f"{name}={value}" for name, value in (self.environment | variables).items()),
            *arguments,
        ]

    def _get_etc_files(self):
        names = (f"{address} {name}\n" for name, address in self.network.addresses.items())
        return {
            "hosts": "127.0.0.1 localhost\n" + "".join(names),
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "passwd": f"root:x:0:0::/:/bin/sh\n{self.user}:x:{UID}:{UID}::{self.home}:/bin/sh\n",
            "group": f"root:x:0:\n{self.user}:x:{UID}:\n",
        }

    def _list_boot_commands(self):
        def format_mount(target, *arguments):
            return ["mount", *map(str, arguments), str(self.resolve_path(target))]

        yield ["hostname", self.name]
        yield format_mount(
            "etc", "-t", "overlay", "-o", f"lowerdir={self.directory}/etc:/etc", "etc"
        )
        yield format_mount("proc", "-t", "proc", "proc")
        yield format_mount("sys", "-t", "sysfs", "-o", "ro", "sys")
        yield format_mount("dev", "--rbind", "/dev")
        yield format_mount("dev/shm", "-t", "tmpfs", "shm")
        system = {f"/{name}": f"/{name}" for name in SYSTEM if Path("/", name).exists()}
        for mode, binds in (("ro", system | self._shared), ("rw", self._volumes)):
            for target, source in sorted((str(target), binds[target]) for target in binds):
                self.resolve_path(target).parent.mkdir(parents=True, exist_ok=True)
                if Path(source).is_dir():
                    self.resolve_path(target).mkdir(exist_ok=True)
                else:
                    self.resolve_path(target).touch()
                yield format_mount(target, "--bind", "-o", mode, source)
