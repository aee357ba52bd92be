"""The neural networks: the paper's fourteen, the authors' later transformer, and a user's own.

Read in this order: architectures.py lists the layers of the fourteen, network.py is the model, and training.py is the
training loop of every network, with the options in settings.py, recipes.py and preconditioner.py. keras_builder.py
builds the fourteen from stock Keras layers. layers.py, recurrent.py and compiled.py compute the same functions faster,
as XLA programs. keras_network.py is the model for any other Keras layers, such as those of transformer.py, and
keras_runtime.py runs them.

Only backend.py imports TensorFlow, and only when a network is run.
"""
