"""15-to-1 magic state distillation with the [[15, 1, 3]] Reed-Muller code."""

# Qubit j, from 1 to 15, is in the X check of each bit that is set in j.
_QUBITS = range(1, 16)
_CHECKS = (1, 2, 4, 8)
_OUTPUT = 3


def fifteen_to_one() -> str:
    """Each of the 15 T gates is followed by a Z error of probability p, and all else is perfect.

    The four checks are detectors. The observable is 1 if the output is not the T state.
    """
    spread_output = [(_OUTPUT, j) for j in _QUBITS if j.bit_count() % 2 == 0 and j != _OUTPUT]
    spread_checks = [(check, j) for check in _CHECKS for j in _QUBITS if j & check and j != check]
    encoder = [f"CX {control} {target}" for control, target in spread_output + spread_checks]
    qubits, checks = (" ".join(map(str, group)) for group in (_QUBITS, _CHECKS))
    return "\n".join(
        [
            f"H {_OUTPUT} {checks}",
            *encoder,
            f"T_DAG {qubits}",  # a logical T
            f"Z_ERROR({{p}}) {qubits}",
            *reversed(encoder),
            f"MX {checks}",
            *(f"DETECTOR rec[-{back}]" for back in range(len(_CHECKS), 0, -1)),
            f"T_DAG {_OUTPUT}",
            f"MX {_OUTPUT}",
            "OBSERVABLE_INCLUDE(0) rec[-1]",
        ]
    )
