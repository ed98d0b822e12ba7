"""Test hosts on a private network, which a wrapper around pytest provides.

Host i is 10.77.0.i, `on-host i COMMAND` runs on it, and `link<i>` joins it to the switch.
"""

import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

HOSTS = (1, 2, 3)


def skip_without_hosts():
    if not shutil.which("on-host"):
        pytest.skip("needs test hosts")


def address(host):
    return f"10.77.0.{host}"


def on_host(host, *command):
    return ["on-host", str(host), *map(str, command)]


def _run(*lines, host=None):
    commands = (on_host(host, *line.split()) if host else line.split() for line in lines)
    return "".join(subprocess.run(c, check=True, stdout=subprocess.PIPE, text=True).stdout for c in commands)


@contextmanager
def cut_off(host):
    _run(f"ip link set link{host} down")
    try:
        yield
    finally:
        _run(f"ip link set link{host} up")


@contextmanager
def _shaped(host, *rules):
    """What the host is sent. Gives a function that counts the packets dropped, and those delayed."""

    def counted():
        found = re.search(r"dropped (\d+), overlimits (\d+)", _run(f"tc -s qdisc show dev link{host} root"))
        return int(found[1]), int(found[2])

    _run(*(f"tc {kind} add dev link{host} {rule}" for kind, rule in rules))
    try:
        yield counted
    finally:
        _run(f"tc qdisc del dev link{host} root")


def slowed(host):
    return _shaped(host, ("qdisc", "root tbf rate 200kbit burst 2k latency 2s"))


def lossy(host):
    """One packet in eight, chosen by its id, goes to a queue with no room. Not every kernel has netem."""
    return _shaped(
        host,
        ("qdisc", "root handle 1: htb"),
        ("class", "parent 1: classid 1:1 htb rate 1mbit"),
        ("qdisc", "parent 1:1 pfifo limit 0"),
        ("filter", "parent 1: protocol ip u32 match u16 3 7 at 4 flowid 1:1"),
    )


@contextmanager
def second_interface(host):
    """It has the default route, which leads nowhere, as a management network that other nodes are not on."""
    _run(
        "ip link add admin type veth peer name nowhere",
        f"ip address add 192.168.{host}.2/24 dev admin",
        "ip link set admin up",
        "ip link set nowhere up",
        f"ip route add default via 192.168.{host}.1",
        host=host,
    )
    try:
        yield
    finally:
        _run("ip link del admin", host=host)
