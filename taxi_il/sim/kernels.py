"""Runs a function on each world of a batch, or on each agent of each world, in CPU threads or a CUDA kernel.

The function takes the world's index, then the agent's if it has one, then arrays or named tuples of arrays. It
allocates nothing, so the same source compiles for both.
"""

import hashlib
import pickle
import types
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar, cast

import numba
import numpy as np
import torch
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.core.registry import CPUDispatcher

from taxi_il.sim.blame import compile_error
from taxi_il.sim.fingerprint import fingerprint
from taxi_il.sim.records import Records
from taxi_il.sim.threads import WORLDS_PER_THREAD, run_in_threads

Function = TypeVar("Function", bound=Callable[..., Any])
Grid = int | tuple[int, int]
"""What a kernel runs over: so many worlds, or so many worlds and agents in each."""

_ARRAYS = torch.Tensor, Records
_THREADS_PER_BLOCK = 128
_MAX_CONSTANT_BYTES = 48 * 1024
"""CUDA's constant memory holds 64 KiB."""

# The loops below read these names from the globals that `Kernel` gives its own copy of each.
body: Any = None
constants: Any = None
cuda: Any = None


def _cpu_loop(first: int, stop: int, arguments: tuple[Any, ...]) -> None:
    for index in range(first, stop):
        # Unsigned, or every array access would check for an index from the end.
        body(np.uint64(index), *constants, *arguments)


def _cuda_loop(count: int, arguments: tuple[Any, ...]) -> None:
    index = cuda.grid(1)
    if index < count:
        body(index, *constants, *arguments)


def _cpu_agent_loop(first: int, stop: int, arguments: tuple[Any, ...]) -> None:
    """Agents are counted through the batch, so a thread's share may begin and end inside a world."""
    agents, others = arguments
    for index in range(first // agents, -(-stop // agents)):
        for agent in range(max(first - index * agents, 0), min(stop - index * agents, agents)):
            body(np.uint64(index), agent, *constants, *others)


def _cuda_agent_loop(count: int, arguments: tuple[Any, ...]) -> None:
    seat, (agents, others) = cuda.grid(1), arguments
    if seat < count:
        body(seat // agents, seat % agents, *constants, *others)


class _Helper(CPUDispatcher):
    """Called from Python, it runs as Python. Numba would jump to the wrapper that `_jit` leaves out, and crash."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.py_func(*arguments, **keywords)


def _jit(function: Callable[..., Any], **options: Any) -> Any:
    # Only loops need to be fast from Python, and wrappers for the rest would slow compiling.
    helper = numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)
    if isinstance(helper, CPUDispatcher):  # with NUMBA_DISABLE_JIT, it is the function itself
        helper.__class__ = _Helper
    return helper


def compiled(function: Function) -> Function:
    """Mark a kernel's function, or a helper of one. A call from Python runs it uncompiled.

    Reference counting is off: it would cost an atomic count per array per call, several times the work of a step.
    `_nrt` has no public name, so setup.cfg caps Numba's version.
    """
    return cast(Function, _jit(function, _nrt=False, forceinline=True, error_model="numpy"))


def compiled_once(function: Function) -> Function:
    """As `compiled`, for a large function with several callers. Copying it into each would slow compiling."""
    return cast(Function, _jit(function, _nrt=False, error_model="numpy"))


def vectorised(function: Function) -> Function:
    """As `compiled`, for long loops over floats on a CPU. Their sums may be taken in another order, eight at a time."""
    options = {"forceinline": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
    return cast(Function, _jit(function, _nrt=False, **options))


def compiled_for_cpu(function: Function) -> Function:
    """Mark a function that allocates, and so cannot run in a CUDA kernel."""
    return cast(Function, _jit(function, _nrt=True))


class Constant(NamedTuple):
    """A kernel's first argument, to be compiled in, so that what it rules out costs nothing at run time."""

    records: Records


class Kernel:
    """Calls run at the same time, so each may write only what is its own world's, or its own agent's."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self.name = function, function.__name__
        self._loops: dict[Any, Any] = {}

    def bind(
        self, device: torch.device, grid: Grid, *arguments: Any, worlds_per_thread: int = WORLDS_PER_THREAD
    ) -> Callable[[], None]:
        """Return a call that runs over `grid`. Tensors are shared, so it sees their later contents.

        Over agents, `worlds_per_thread` counts each agent as a world.
        """
        count = flatten_grid(grid, ())[0]
        return partial(self.bind_any_count(device, grid, *arguments, worlds_per_thread=worlds_per_thread), count)

    def bind_any_count(
        self, device: torch.device, grid: Grid, *arguments: Any, worlds_per_thread: int = WORLDS_PER_THREAD
    ) -> Callable[[int], None]:
        """As `bind`, but each call says over how many of the first places of `grid` to run."""
        frozen, arguments = split_constant(arguments)
        count, arguments = flatten_grid(grid, arguments)
        per_agent, kinds = isinstance(grid, tuple), _convert(arguments, _type_of, scalars=type)
        key = (device.type, per_agent, *(array.tobytes() for array in frozen), kinds)
        if key not in self._loops:
            self._loops[key] = self._compile(device, frozen, per_agent, arguments, key)
        if device.type == "cuda":
            with torch.cuda.device(device):  # Numba takes an array to lie on the current GPU
                return partial(_launch, self._loops[key], device, arrays=_convert(arguments, _device_array))
        loop, arrays = self._loops[key], host_arrays(arguments)
        if count < 2 * worlds_per_thread:
            return lambda count: loop(0, count, arrays)
        return partial(run_in_threads, loop, arrays=arrays, worlds_per_thread=worlds_per_thread)

    def __call__(self, device: torch.device, grid: Grid, *arguments: Any, **options: int) -> None:
        if count := flatten_grid(grid, ())[0]:
            self.bind_any_count(device, grid, *arguments, **options)(count)

    def loop_function(self, device_type: str, frozen: tuple[np.ndarray, ...], per_agent: bool = False) -> Any:
        """The loop, not yet compiled."""
        names = {"__name__": __name__, "np": np, "body": self._function, "constants": frozen}
        if device_type == "cuda":
            names["cuda"] = import_module("numba.cuda")
            return types.FunctionType((_cuda_agent_loop if per_agent else _cuda_loop).__code__, names)
        return types.FunctionType((_cpu_agent_loop if per_agent else _cpu_loop).__code__, names)

    def _compile(
        self, device: torch.device, frozen: tuple[np.ndarray, ...], per_agent: bool, arguments: Any, key: Any
    ) -> Any:
        loop = self.loop_function(device.type, frozen, per_agent)
        # Numba files its cache under this name. By itself it would not notice an edit to a helper in another file.
        contents = repr((fingerprint(self._function), key, [array.dtype for array in frozen]))
        loop.__qualname__ = f"{self.name}_{hashlib.sha256(contents.encode()).hexdigest()[:16]}"
        if device.type == "cuda":
            # Small batches cannot fill a GPU, and there is nothing for a user to do about it.
            warnings.filterwarnings("ignore", message=".*Grid size .* under-utilization")
            return _cached(import_module("numba.cuda").jit, loop)
        if numba.config.DISABLE_JIT:
            return loop
        # Compiling for the types here spares each later call the dispatcher's look at them.
        signature = numba.int64, numba.int64, numba.typeof(host_arrays(arguments))
        try:
            return _load_or_compile(_cached(numba.njit, loop, _nrt=False, nogil=True, error_model="numpy"), signature)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise compile_error(self._function, error) or error from None


def flatten_grid(grid: Grid, arguments: tuple[Any, ...]) -> tuple[int, tuple[Any, ...]]:
    """How many calls a loop makes, and the arguments as it takes them."""
    return (grid[0] * grid[1], (grid[1], arguments)) if isinstance(grid, tuple) else (grid, arguments)


def split_constant(arguments: tuple[Any, ...]) -> tuple[tuple[np.ndarray, ...], tuple[Any, ...]]:
    """What to compile in, and what to pass."""
    first, *others = arguments
    if not isinstance(first, Constant):
        return (), arguments
    if first.records.bytes.numel() > _MAX_CONSTANT_BYTES:
        return (), (first.records, *others)
    return (first.records.numpy(),), tuple(others)


def _launch(loop: Any, device: torch.device, count: int, arrays: tuple[Any, ...]) -> None:
    from numba import cuda

    # Numba launches on the current GPU, wherever the arrays lie.
    with torch.cuda.device(device):
        # On any other stream the kernel would race with the torch operations around it.
        stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
        loop[-(-count // _THREADS_PER_BLOCK), _THREADS_PER_BLOCK, stream](count, arrays)


def has_cuda_kernels() -> bool:
    """Whether one of the `cuda` extras is installed."""
    return find_spec("numba_cuda") is not None


def kernel_device(device: torch.device) -> torch.device:
    """Where kernels run for a learner on `device`."""
    return device if device.type == "cuda" and has_cuda_kernels() else torch.device("cpu")


def host_arrays(arguments: tuple[Any, ...]) -> Any:
    """`arguments` with each tensor and `Records` as a NumPy array."""
    return _convert(arguments, lambda array: array.numpy())


def _cached(jit: Callable[..., Any], function: Callable[..., None], **options: Any) -> Any:
    # Numba raises when neither the install nor the home folder is writable.
    with suppress(RuntimeError):
        return jit(function, cache=True, **options)
    return jit(function, **options)


def _load_or_compile(dispatcher: Any, signature: tuple[Any, ...]) -> Any:
    # A full disk fails only the write to the cache, after which the kernel is there to be asked for again.
    with suppress(OSError):
        try:
            dispatcher.compile(signature)
        except (EOFError, pickle.UnpicklingError):  # a cache file was emptied or cut short
            dispatcher.recompile()  # which forgets the cache
            dispatcher.compile(signature)
    return dispatcher.compile(signature)


def _convert(value: Any, convert: Callable[[Any], Any], scalars: Callable[[Any], Any] = lambda value: value) -> Any:
    if isinstance(value, int):  # first, since asking whether it is a tensor is slow
        return scalars(value)
    if isinstance(value, tuple):
        items = [convert(item) if type(item) in _ARRAYS else _convert(item, convert, scalars) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return convert(value) if isinstance(value, _ARRAYS) else scalars(value)


def _type_of(array: torch.Tensor | Records) -> tuple[Any, ...]:
    return array.dtype, len(array.shape), isinstance(array, Records) or array.is_contiguous()


def _device_array(array: torch.Tensor | Records) -> Any:
    from numba import cuda

    if isinstance(array, torch.Tensor):
        return cuda.as_cuda_array(array, sync=False)
    memory = cuda.as_cuda_array(array.bytes, sync=False).gpu_data
    strides = tuple(int(np.prod(array.shape[axis + 1 :])) * array.dtype.itemsize for axis in range(len(array.shape)))
    return cuda.devicearray.DeviceNDArray(array.shape, strides, array.dtype, gpu_data=memory)
