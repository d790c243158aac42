"""Sharing things out between the two volumes so that those which touch lie apart, and so stay separate parts."""

from collections.abc import Iterable, Sequence


def alternate(
    sizes: Sequence[float], contacts: Iterable[tuple[int, int]], wishes: Sequence[int | None] | None = None
) -> list[int]:
    """Each thing's volume, 0 or 1. Contacts come the most important first: the last of an odd ring is given up.

    Each connected cluster goes the way round that meets most `wishes`, by size; or else that evens the volumes out.
    """
    sides, clusters = [0] * len(sizes), [[index] for index in range(len(sizes))]
    for first, second in contacts:
        if clusters[first] is not clusters[second]:
            small, large = sorted((clusters[first], clusters[second]), key=len)
            turns = sides[first] == sides[second]
            for member in small:
                sides[member], clusters[member] = sides[member] ^ turns, large
            large += small

    def lean(cluster: list[int]) -> float:
        """How much more of it is in volume 0."""
        return sum(-sizes[member] if sides[member] else sizes[member] for member in cluster)

    def approval(cluster: list[int]) -> float:
        wished = [(member, wishes[member]) for member in cluster if wishes and wishes[member] is not None]
        return sum(sizes[member] if sides[member] == wish else -sizes[member] for member, wish in wished)

    surplus, distinct = 0.0, {id(cluster): cluster for cluster in clusters}.values()
    for cluster in sorted(distinct, key=lambda cluster: (not approval(cluster), -abs(lean(cluster)))):
        if (approval(cluster) or -surplus * lean(cluster) or lean(cluster)) < 0:
            for member in cluster:
                sides[member] ^= 1
        surplus += lean(cluster)
    return sides
