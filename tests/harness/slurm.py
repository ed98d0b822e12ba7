"""A real Slurm on loopback: a controller, and nodes whose names are not hosts and whose GPUs are files."""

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

from harness.cluster import free_port, wait_until
from qecsweep_actors.ray.embedded import private_home

PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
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
PartitionName=all Nodes=ALL Default=YES
"""

# Stands in for `ray`. Ray looks up the route to a public address, unless it is told to keep to one host. Its
# command line then refuses to add a node, so that check alone is lifted. Nodes join in turn, or they would
# pick one name for their sockets, and the second fails at its first attempt.
RAY = """
import os, pathlib, psutil, sys, time, types
from ray.scripts import scripts
scripts.ray_constants = types.SimpleNamespace(**{**vars(scripts.ray_constants), "ENABLE_RAY_CLUSTER": True})
rank, failed = int(os.environ["SLURM_PROCID"]), pathlib.Path.home() / "failed"
started = psutil.Process(os.getppid()).create_time()
if rank == 1 and not failed.exists():
    failed.touch()
    sys.exit(1)
sockets = f"ray-{os.getuid()}-{os.environ['SLURM_JOB_ID']}-*/session_latest/sockets/raylet*"
while sum(path.stat().st_mtime > started for path in pathlib.Path("/tmp").glob(sockets)) < rank:
    time.sleep(0.5)
scripts.main()
"""


def skip_without_slurm():
    if not all(shutil.which(name, path=PATH) for name in ("munged", "slurmctld", "slurmd", "sbatch")):
        pytest.skip("needs Slurm and MUNGE")
    try:
        socket.getaddrinfo("127.0.0.1", 0, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
    except socket.gaierror:
        pytest.skip("Slurm needs a second address, as from `ip address add 127.0.0.2/8 dev lo`")


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "SLURM_"))},
            "PATH": PATH,
            "HOME": str(folder),
            "SLURM_CONF": str(folder / "slurm.conf"),
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "BASH_FUNC_ray%%": f'() {{ {shlex.join([sys.executable, "-c", RAY])} "$@"; }}',
        }

    def run(self, *command, **options):
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, *command):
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


@contextmanager
def loopback_slurm(nodes):
    skip_without_slurm()
    with ExitStack() as stack:
        slurm = Slurm(folder := stack.enter_context(private_home()))
        stack.callback(slurm.kill)
        host = socket.gethostname().partition(".")[0]
        text = CONFIG.format(host=host, port=free_port(), user=getpass.getuser(), folder=folder)
        for number in range(1, nodes + 1):
            text += (
                f"NodeName=node{number} NodeHostname=localhost NodeAddr=127.0.0.{number + 1} "
                f"Port={free_port()} CPUs=1 Gres=gpu:1\n"
            )
        (folder / "slurm.conf").write_text(text)
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))
        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        slurm.start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        slurm.start("slurmctld", "-D")
        for number in range(1, nodes + 1):
            slurm.start("slurmd", "-D", "-N", f"node{number}")
        wait_until(lambda: slurm.run("sinfo", "-h", "-N", "-o", "%t").split() == ["idle"] * nodes, 60)
        yield slurm
