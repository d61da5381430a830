"""Which parts of an observation go through convolutions, and through which."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Literal, TypeAlias

import numpy as np

from purerl.core.errors import InputError
from purerl.core.nesting import leaf_names
from purerl.core.spaces import Box, Choices, Spaces, leaf_features, leaves
from purerl.nn.convolution import Conv
from purerl.nn.modules import Activation, Chain, LayerNorm, Module
from purerl.nn.moments import Moments, no_moments
from purerl.nn.parallel import Branch

Encoder: TypeAlias = Literal["auto", "conv", "board", "dense"]
Image: TypeAlias = tuple[int, int, int, int]
FILTERS, LARGEST_PATCH = 16, 8

BOARD_FILTERS, BOARD_KERNEL, LARGEST_BOARD = 32, 4, 19
GRID_SIDE, LAST_SIDE = 12, 8
"""An image is cut into patches until it is a grid of about the first size, and shrunk to the second."""


def image_axes(shape: tuple[int, ...]) -> Image:
    """(planes, height, width, channels). Height and width are the largest two neighbouring axes, though two
    equal ones of 5 or more come first."""
    pairs = range(len(shape) - 1)
    axis = max(pairs, key=lambda i: (shape[i] == shape[i + 1] >= 5, shape[i] * shape[i + 1]))
    return prod(shape[:axis]), shape[axis], shape[axis + 1], prod(shape[axis + 2 :])


def is_board(leaf: Box | Choices) -> bool:
    if leaf.kind not in ("Box", "MultiBinary") or len(leaf.shape) < 2:
        return False
    return all(BOARD_KERNEL < side <= LARGEST_BOARD for side in image_axes(leaf.shape)[1:3])


def layers_for(leaf: Box | Choices, encoder: Encoder) -> list[Conv]:
    """On a board every cell counts, so it gets one wide layer that skips none."""
    if encoder == "board" and is_board(leaf):
        return [Conv(image=image_axes(leaf.shape), filters=BOARD_FILTERS, kernel=BOARD_KERNEL)]
    return convolutions(image_axes(leaf.shape))


def convolutions(image: Image) -> list[Conv]:
    """First come patches that do not overlap, which is what a CPU can afford, and then 3 × 3 layers."""
    patch, layers = 1, []
    while patch < LARGEST_PATCH and max(image[1:3]) > GRID_SIDE * patch:
        patch *= 2
    if patch > 1:
        layers.append(Conv(image=image, filters=FILTERS, kernel=patch, stride=patch))
        image = layers[-1].result
    while True:
        stride = 2 if layers and max(image[1:3]) > LAST_SIDE else 1
        layers.append(Conv(image=image, filters=FILTERS, kernel=3, stride=stride))
        if max((image := layers[-1].result)[1:3]) <= LAST_SIDE:
            return layers


def is_convolved(leaf: Box | Choices, encoder: Encoder) -> bool:
    if encoder == "conv":
        return leaf.kind in ("Box", "MultiBinary") and len(leaf.shape) >= 2
    is_image = isinstance(leaf, Box) and leaf.is_image
    return encoder != "dense" and (is_image or (encoder == "board" and is_board(leaf)))


def _images(spaces: Spaces, encoder: Encoder) -> Iterator[tuple[int, list[Conv]]]:
    """The first feature and the layers of each part that is convolved."""
    for leaf, own in leaf_features(spaces.observation):
        if is_convolved(leaf, encoder):
            yield own.start, layers_for(leaf, encoder)


def image_branches(spaces: Spaces, encoder: Encoder) -> tuple[tuple[Branch, ...], int]:
    """A branch for each image and for the features between them, and how many outputs they have in all."""
    branches, done, outputs = [], 0, spaces.features
    for start, layers in _images(spaces, encoder):
        if start > done:
            branches.append(Branch(start=done, stop=start))
        done = start + prod(image := layers[0].image)
        steps: list[Module] = [step for conv in layers for step in (conv, Activation(function="relu"))]
        branches.append(Branch(start=start, stop=done, module=Chain(modules=(*steps, LayerNorm()))))
        outputs += prod(layers[-1].result) - prod(image)
    if encoder == "conv" and not branches:
        raise InputError("agent.encoder=conv needs an observation with two or more axes. Set it to auto.")
    if done < spaces.features:
        branches.append(Branch(start=done, stop=spaces.features))
    return tuple(branches), outputs


def first_moments(stack: tuple[int, ...], spaces: Spaces, encoder: Encoder) -> Moments:
    """A filter meets the pixels of a channel in turn, so they share one deviation."""
    images = tuple((start, *layers[0].image) for start, layers in _images(spaces, encoder))
    in_double = any(
        leaf.dtype in ("float64", "int64", "int32")
        for leaf in leaves(spaces.observation)
        if isinstance(leaf, Box)
    )
    rounding = 2 * float(np.finfo(np.float64 if in_double else np.float32).eps)
    return replace(no_moments(stack, spaces.features), images=images, rounding=rounding)


def encoder_note(spaces: Spaces, encoder: Encoder) -> str | None:
    """Says what each part with two or more axes goes through."""
    sentences = []
    for name, leaf in zip(
        leaf_names(spaces.observation, "observation"), leaves(spaces.observation), strict=True
    ):
        if is_convolved(leaf, encoder):
            planes, height, width, channels = image_axes(leaf.shape)
            convs = layers_for(leaf, encoder)
            layers = ", ".join(f"{each.kernel} × {each.kernel} by {each.stride}" for each in convs)
            sentences.append(
                f"The {name} is read as {height} × {width} pixels with {planes * channels} channels, and "
                f"goes through convolutions of {convs[0].filters} filters: {layers}."
            )
        elif encoder == "auto" and is_convolved(leaf, "conv") and min(image_axes(leaf.shape)[1:3]) >= 5:
            sentences.append(
                f"The {name}, of shape {leaf.shape}, goes straight to dense layers. For convolutions, set "
                "agent.encoder=conv."
            )
    return " ".join(sentences) or None
