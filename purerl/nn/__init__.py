"""Modules, distributions and optimizers: arrays in, arrays out."""

# Each of these adds itself to `MODULES`, which must be whole before any stored module is read.
from purerl.nn import convolution, parallel, recurrent  # noqa: F401
