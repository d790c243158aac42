"""Ways to take the paths meant for a card where there is none."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from st_core.kernels import fusions
from st_core.transport.routing import route

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
SWITCHES = (route, fusions.add_norm, fusions.rms_norm, fusions.linear_gelu, fusions.rows_to_fp8)


class OnCuda(torch.Tensor):
    is_cuda = True


def launches(work):
    """The operators that it runs, but for views."""
    names = []

    class Listing(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if not operator.is_view and "_unsafe_view" not in str(operator):
                names.append(str(operator))
            return operator(*args, **kwargs or {})

    with Listing():
        work()
    return names
