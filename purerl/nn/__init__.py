"""Modules, distributions and optimizers: arrays in, arrays out."""
