"""Every method, by the name that configs and results give it."""

from typing import Any

from qecsweep.methods.direct import DIRECT
from qecsweep.methods.interface import Method
from qecsweep.methods.splitting.method import SPLITTING
from qecsweep.methods.stratified.method import STRATIFIED
from qecsweep_kernels.errors import InputError, suggestion

_ALL: tuple[Method[Any], ...] = (DIRECT, STRATIFIED, SPLITTING)
METHODS = {method.name: method for method in _ALL}
COUNTING_METHODS = [method.name for method in _ALL if method.counts_give_rates]


def method_named(name: str) -> Method[Any]:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. {suggestion(name, METHODS)}")
    return METHODS[name]
