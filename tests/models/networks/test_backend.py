"""The networks do not depend on the user's global TensorFlow and Keras settings, and do not change them."""

import os
import subprocess
import sys

import numpy as np
import pytest

import qdlib as qd


def read_matrix_products(dump_directory, function_name):
    """Return the HLO instructions of the matrix products that XLA compiled for a function."""
    paths = dump_directory.glob(f"*inference_{function_name}_*before_optimizations.txt")
    return [line for path in paths for line in path.read_text().splitlines() if " dot(" in line]


def test_networks_compile_without_tensor_float_32_and_user_code_keeps_it(tmp_path):
    """A GPU may use TensorFloat-32 only for products of default precision. The HLO shows that on any device."""
    code = """
import qdlib as qd
from qdlib.models.networks.backend import tf

train = qd.paper_data("symmetric")[0][:2].until(5)
qd.build_model("cgru", recipe="tuned", sizes=(3, 3), dense_units=3, epochs=1).fit(train, calibrate=False)
assert tf.config.experimental.tensor_float_32_execution_enabled()

@tf.function(jit_compile=True)
def square_matrix(matrix):
    return matrix @ matrix

square_matrix(tf.ones((4, 4)))
"""
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"XLA_FLAGS": f"--xla_dump_to={tmp_path}"}, check=True
    )
    for function_name in "train", "roll_out":
        products = read_matrix_products(tmp_path, function_name)
        assert products
        assert all("operand_precision={highest,highest}" in product for product in products)
    (user_product,) = read_matrix_products(tmp_path, "square_matrix")
    assert "highest" not in user_product


@pytest.mark.parametrize("user_setting", [False, True])
def test_tensor_float_32_is_restored_after_overlapping_contexts(user_setting):
    from qdlib.models.networks.backend import disable_tensor_float_32, tf

    config = tf.config.experimental
    original_setting = config.tensor_float_32_execution_enabled()
    config.enable_tensor_float_32_execution(user_setting)
    try:
        # Two threads can exit in the order in which they entered.
        first, second = disable_tensor_float_32(), disable_tensor_float_32()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert not config.tensor_float_32_execution_enabled()
        second.__exit__(None, None, None)
        assert config.tensor_float_32_execution_enabled() == user_setting
    finally:
        config.enable_tensor_float_32_execution(original_setting)


@pytest.mark.parametrize(("name", "recipe", "signal_count"), [("ffnn", "tuned", 1), ("cnn", "paper", 2)])
def test_exported_model_is_correct_under_channels_first(name, recipe, signal_count, small, tmp_path):
    from qdlib.models.networks.backend import keras

    signals = np.dstack([30 + 50 * small.values, -5 * small.values**2])[:3, :, :signal_count]
    train = qd.Trajectories(small.times, signals)
    model = qd.build_model(name, recipe=recipe, sizes=(4, 5), epochs=1).fit(train, calibrate=False)
    windows = signals[:2, :41]
    expected = model.predict(windows).reshape(2, signal_count)

    original_format = keras.config.image_data_format()
    keras.config.set_image_data_format("channels_first")
    try:
        exported = model.to_keras()
        exported.save(tmp_path / "exported.keras")
        for keras_model in exported, keras.saving.load_model(tmp_path / "exported.keras"):
            np.testing.assert_allclose(np.asarray(keras_model(windows), float), expected, atol=1e-3, strict=True)
        assert keras.config.image_data_format() == "channels_first"
    finally:
        keras.config.set_image_data_format(original_format)
