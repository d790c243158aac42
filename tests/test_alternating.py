import pytest

from st_core.alternating import alternate


@pytest.mark.parametrize(
    ("sizes", "contacts", "wishes", "volumes"),
    [
        ([9, 1, 1, 1], [(2, 3), (0, 1), (1, 2)], None, [0, 1, 0, 1]),
        ([9, 1, 1], [(0, 1), (0, 2), (1, 2)], None, [0, 1, 1]),
        ([9, 1, 1], [(1, 2), (0, 2), (0, 1)], None, [0, 0, 1]),
        ([3, 5, 2], [], None, [1, 0, 1]),
        ([9, 1, 1, 1], [(0, 1)], [1, 1, 1, None], [1, 0, 1, 0]),
        ([], [], None, []),
    ],
)
def test_touching_things_alternate(sizes, contacts, wishes, volumes):
    assert alternate(sizes, contacts, wishes) == volumes
