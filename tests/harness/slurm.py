"""A real Slurm on loopback or on test hosts. Its nodes' names are not hosts, and their GPUs are files."""

import getpass
import os
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from harness import hosts
from harness.cluster import free_port, wait_until
from qecsweep_actors.ray.embedded import private_home

PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])

CONFIG = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={port}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
GresTypes=gpu
MailProg=/bin/true
KillWait=5
PrivateData=nodes
TaskProlog={folder}/prolog
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=all Nodes=ALL Default=YES GraceTime=600
PartitionName=urgent Nodes=ALL PriorityTier=2
"""

# Stands in for `ray`. Ray looks up the route to a public address, unless it is told to keep to one host. Its
# command line then refuses to add a node, so that check alone is lifted. Nodes join in turn, or they would
# pick one name for their sockets, and the second fails at its first attempt.
RAY = """
import os, pathlib, psutil, sys, time, types
from ray.scripts import scripts
scripts.ray_constants = types.SimpleNamespace(**{**vars(scripts.ray_constants), "ENABLE_RAY_CLUSTER": True})
rank, failed = int(os.environ["SLURMD_NODENAME"][-1]) - 1, pathlib.Path.home() / "failed"
started = psutil.Process(os.getppid()).create_time() - 5
if rank == 1 and not failed.exists():
    failed.touch()
    sys.exit(1)
sockets = f"ray-{os.getuid()}-{os.environ['SLURM_JOB_ID']}-*/session_latest/sockets/raylet*"
while sum(path.stat().st_mtime > started for path in pathlib.Path("/tmp").glob(sockets)) < rank:
    time.sleep(0.5)
scripts.main()
"""


def skip_without_slurm(on_hosts):
    if not all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd", "sbatch")):
        pytest.skip("needs Slurm and MUNGE")
    if on_hosts:
        return hosts.skip_without_hosts()
    try:
        socket.getaddrinfo("127.0.0.1", 0, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
    except socket.gaierror:
        pytest.skip("Slurm needs a second address, as from `ip address add 127.0.0.2/8 dev lo`")


class Slurm:
    def __init__(self, folder, on_hosts):
        self.folder, self._on_hosts = folder, on_hosts
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "SLURM_"))},
            "PATH": PATH,
            "HOME": str(folder),
            "SLURM_CONF": str(folder / "slurm.conf"),
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": str(int(on_hosts)),
            "BASH_FUNC_ray%%": f'() {{ {shlex.join([sys.executable, "-c", RAY])} "$@"; }}',
        }

    def run(self, *command, **options):
        command = self._on(1, command)
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, *command, host=1):
        command = self._on(host, command)
        with (self.folder / "daemons.log").open("a") as log:
            subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=log, stderr=log)

    def job(self, number, field):
        return re.search(rf"\b{field}=(\S*)", self.run("scontrol", "show", "job", number))[1]

    def processes(self, node=None):
        """Those that this Slurm or its jobs started."""
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                variables = process.environ()
                is_ours = variables.get("SLURM_CONF") == self.environment["SLURM_CONF"]
                is_ours |= process.cwd() == str(self.folder)  # slurmstepd overwrites its environment
                if is_ours and node in (None, variables.get("SLURMD_NODENAME")):
                    found |= {process, *process.children(recursive=True)}
        return found

    def kill(self, node=None):
        for process in self.processes(node):
            with suppress(psutil.Error):
                process.kill()

    def _on(self, host, command):
        if not self._on_hosts:
            return command
        # `on-host` keeps the hosts' files in the home that it was given.
        return [
            "env",
            f"HOME={os.environ['HOME']}",
            *hosts.on_host(host, "env", f"HOME={self.folder}", *command),
        ]


@contextmanager
def running_slurm(nodes, on_hosts=False):
    skip_without_slurm(on_hosts)
    with ExitStack() as stack:
        slurm = Slurm(folder := stack.enter_context(private_home()), on_hosts)
        stack.callback(slurm.kill)
        host = "host1" if on_hosts else socket.gethostname().partition(".")[0]
        address = hosts.address(1) if on_hosts else "127.0.0.1"
        text = CONFIG.format(
            host=host, address=address, port=free_port(), user=getpass.getuser(), folder=folder
        )
        for number in range(1, nodes + 1):
            name, address = (
                (f"host{number}", hosts.address(number))
                if on_hosts
                else ("localhost", f"127.0.0.{number + 1}")
            )
            text += (
                f"NodeName=node{number} NodeHostname={name} NodeAddr={address} "
                f"Port={free_port()} CPUs=1 Gres=gpu:1\n"
            )
        (folder / "slurm.conf").write_text(text)
        (folder / "prolog").write_text("#!/bin/sh\necho print Welcome to the cluster\n")
        (folder / "prolog").chmod(0o755)
        # Nothing here uses cgroups, but slurmd would look for them, and a test host has none.
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        slurm.start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        slurm.start("slurmctld", "-D")
        for number in range(1, nodes + 1):
            slurm.start("slurmd", "-D", "-N", f"node{number}", host=number)
        wait_until(
            lambda: slurm.run("sinfo", "-h", "-N", "-p", "all", "-o", "%t").split() == ["idle"] * nodes, 60
        )
        yield slurm
