"""A convolution, as one matrix product: every patch of every image is a row for the same dense layer."""

from math import prod
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from purerl.core.records import Array, derived, settings
from purerl.nn.modules import MODULES, Dense, Gradients, Initialisation, Module


@settings
class Conv(Module):
    """y[i, j] = patch(i, j) W + b, for the square of `kernel` pixels whose corner is at `stride` · (i, j).

    A row of x is a flattened `image`, and a row of y is a flattened `result`. Zeros are added below and to
    the right, if a pixel would otherwise be left out.
    """

    kind: Literal["conv"] = "conv"
    image: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
    """(planes, height, width, channels). Channels first is (C, H, W, 1), and channels last (1, H, W, C)."""
    filters: PositiveInt
    kernel: PositiveInt
    stride: PositiveInt = 1

    def __post_init__(self) -> None:
        if self.stride > self.kernel:
            raise ValueError("a stride longer than the kernel would skip pixels")

    @derived
    def result(self) -> tuple[int, int, int, int]:
        rows, columns = (1 + max(0, -(-(side - self.kernel) // self.stride)) for side in self.image[1:3])
        return 1, rows, columns, self.filters

    @derived
    def padded(self) -> tuple[int, int, int, int]:
        height, width = ((places - 1) * self.stride + self.kernel for places in self.result[1:3])
        return self.image[0], height, width, self.image[3]

    @derived
    def dense(self) -> Dense:
        return Dense(inputs=self.image[0] * self.kernel**2 * self.image[3], outputs=self.filters)

    @derived
    def count(self) -> int:
        return self.dense.count

    @derived
    def width(self) -> int | None:
        return prod(self.image)

    def split(self, parameters: Array) -> Any:
        return self.dense.split(parameters)

    def initial(self, generator: np.random.Generator, scheme: Initialisation, gain: float) -> Array:
        return self.dense.initial(generator, scheme, gain)

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        y, patches = self.dense.forward(weights, self._patches(x))
        return y.reshape((*y.shape[:-2], x.shape[-2], -1)), patches

    def backward(self, weights: Any, tape: Any, d_y: Array, by_parameters: bool, by_input: bool) -> Gradients:
        """The dense layer's. A pixel's gradient is then the sum over the patches that hold it."""
        by_patch = d_y.reshape((*d_y.shape[:-2], -1, self.filters))
        pieces, d_patches = self.dense.backward(weights, tape, by_patch, by_parameters, by_input)
        return pieces, None if d_patches is None else self._added_up(d_patches, d_y.shape[:-1])

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        return self.dense.tangent(weights, tape, d_weights, self._patches(d_x)).reshape((*d_x.shape[:-1], -1))

    def _patches(self, x: Array) -> Array:
        """`[*stack, batch · places, patch]`, where a patch has the axes (plane, down, across, channel)."""
        images = x.reshape((*x.shape[:-1], *self.image))
        if self.padded != self.image:
            images, inside = np.zeros((*x.shape[:-1], *self.padded), x.dtype), images
            images[..., : self.image[1], : self.image[2], :] = inside
        # Each line of a patch is contiguous. Copying it as one item is much faster than number by number.
        images = np.ascontiguousarray(images).reshape((-1, *self.padded))
        by_image, by_plane, down, across, _ = np.cumprod((images.itemsize, *self.padded[::-1]))[::-1].tolist()
        lines = np.ndarray(
            shape=(len(images), *self.result[1:3], self.image[0], self.kernel),
            strides=(by_image, self.stride * down, self.stride * across, by_plane, down),
            dtype=np.dtype((np.void, self.kernel * across)),
            buffer=images,
        )
        return lines.copy().view(x.dtype).reshape((*x.shape[:-2], -1, self.dense.inputs))

    def _added_up(self, d_patches: Array, lead: tuple[int, ...]) -> Array:
        (planes, height, width, channels), (_, rows, columns, _) = self.image, self.result
        d_patches = d_patches.reshape((*lead, rows, columns, planes, self.kernel, self.kernel, channels))
        d_windows = np.einsum("...ijpdac->da...pijc", d_patches)
        d_images = np.zeros((*lead, *self.padded), d_patches.dtype)
        for down, across in np.ndindex(self.kernel, self.kernel):
            corners = d_images[..., down :: self.stride, across :: self.stride, :]
            corners[..., :rows, :columns, :] += d_windows[down, across]
        return d_images[..., :height, :width, :].reshape((*lead, -1))


MODULES[Conv.kind] = Conv
