"""Which Pauli products can be measured at one time."""

from collections import defaultdict

Factors = tuple[tuple[int, str], ...]  # each qubit with its Pauli, in the order of the qubits


class JointMeasurement:
    """Products that all commute, and of which none repeats."""

    def __init__(self) -> None:
        self._products: set[Factors] = set()
        self._holders: dict[tuple[int, str], int] = defaultdict(int)  # by factor, a mask of products

    def add(self, product: Factors) -> bool:
        """False, with nothing added, if the product cannot join."""
        anticommuting = 0
        for qubit, letter in product:
            for other in "XYZ".replace(letter, ""):
                anticommuting ^= self._holders[qubit, other]
        if anticommuting or product in self._products:
            return False
        for factor in product:
            self._holders[factor] |= 1 << len(self._products)
        self._products.add(product)
        return True
