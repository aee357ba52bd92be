"""Imports TensorFlow and Keras without their start-up logging, and isolates qdlib from their global settings."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # oneDNN prints a banner, and compiled code does not use it
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # otherwise the first worker reserves all GPU memory

_previous_backend = os.environ.get("KERAS_BACKEND", "")  # Keras treats an empty value as unset
os.environ["KERAS_BACKEND"] = "tensorflow"  # overrides keras.json, which may name a backend that is not installed
try:
    import keras
    import tensorflow as tf
except ModuleNotFoundError as error:
    if error.name not in ("keras", "tensorflow"):
        raise
    raise ModuleNotFoundError(
        f"the networks need TensorFlow and Keras, and {error.name} is not installed. TensorFlow has no release for "
        "Intel Macs; the other models, such as krr-m2 and prony, work without it",
        name=error.name,
    ) from None
finally:
    os.environ["KERAS_BACKEND"] = _previous_backend

# Each architecture is traced separately by design, which would trigger TensorFlow's retracing warning.
logging.getLogger("tensorflow").addFilter(lambda record: "retracing" not in record.getMessage())

__all__ = ["disable_tensor_float_32", "keras", "tf", "use_keras_defaults"]

_tensor_float_32_lock = threading.Lock()
_tensor_float_32_stack: list[bool] = []  # the setting that each open context found; the first is the user's


@contextmanager
def disable_tensor_float_32() -> Iterator[None]:
    """Compute matrix products in full float32 inside this context, then restore the user's setting.

    By default, Ampere and later GPUs round their operands to TensorFloat-32, whose 10-bit mantissa is too coarse for
    a rollout. TensorFlow reads the setting when XLA compiles a function, which is on its first call, not when it is
    traced. The setting is process-wide, so with several threads the last context to exit restores it.
    """
    config = tf.config.experimental
    with _tensor_float_32_lock:
        _tensor_float_32_stack.append(config.tensor_float_32_execution_enabled())
        config.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        with _tensor_float_32_lock:
            config.enable_tensor_float_32_execution(_tensor_float_32_stack.pop())


@contextmanager
def use_keras_defaults() -> Iterator[None]:
    """Create layers with float32 and channels_last inside this context, then restore the user's settings."""
    config = keras.config
    previous_floatx = config.floatx()
    previous_policy = config.dtype_policy()
    previous_data_format = config.image_data_format()
    config.set_floatx("float32")
    config.set_dtype_policy("float32")
    config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        config.set_floatx(previous_floatx)
        config.set_dtype_policy(previous_policy)
        config.set_image_data_format(previous_data_format)
