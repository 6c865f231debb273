"""The decorators of the detector's numba loops.

Such loops index by unsigned integers and by slices, which lets them be vectorised. numba renews a
kernel's cache only when the kernel's own file changes: after editing a helper in another file,
touch the kernel's.
"""

from typing import Any

import numba

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}

kernel = numba.njit(cache=True, **_OPTIONS)
# Only for kernels to call, never Python: without that entry it compiles in half the time.
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
helper = numba.njit(**_INNER)
