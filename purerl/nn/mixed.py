"""Actions that are part choice and part number: the product of two independent distributions.

Logarithms of a product add up, so ln π, the entropy and the KL are sums. Each factor reads its own outputs,
so the derivatives stand side by side, and the Fisher matrix has a block for each.
"""

from typing import Literal

import numpy as np

from purerl.core.records import Array, derived, record, settings
from purerl.core.spaces import combinations, offsets
from purerl.nn.categorical import Categorical, CategoricalHead, MultiCategorical, require_parts
from purerl.nn.gaussian import Gaussian, GaussianHead
from purerl.nn.squashed import SquashedGaussian, SquashedHead


def _side_by_side(of_choices: Array, of_numbers: Array) -> Array:
    return np.concatenate([of_choices, of_numbers], axis=-1, dtype=of_numbers.dtype)


@record
class Mixed:
    """π(a) = π_choices(a's choices) · π_numbers(a's numbers). In every array the choices come first."""

    choices: Categorical | MultiCategorical
    numbers: Gaussian

    @property
    def outputs(self) -> Array:
        return _side_by_side(self.choices.outputs, self.numbers.outputs)

    def greedy(self) -> Array:
        return _side_by_side(self.choices.greedy(), self.numbers.greedy())

    def sample(self, noise: Array) -> Array:
        gumbel, normal = self._split(noise)
        return _side_by_side(self.choices.sample(gumbel), self.numbers.sample(normal.astype(np.float32)))

    def log_prob(self, action: Array) -> tuple[Array, Array]:
        """ln π(action), and its derivative."""
        choices = len(self.choices.counts) if isinstance(self.choices, MultiCategorical) else 1
        require_parts(action, choices + self.numbers.mean.shape[-1])
        of_choices, d_choices = self.choices.log_prob(action[..., :choices])
        of_numbers, d_numbers = self.numbers.log_prob(action[..., choices:])
        return of_choices + of_numbers, _side_by_side(d_choices, d_numbers)

    def entropy(self) -> Array:
        return np.asarray(self.choices.entropy() + self.numbers.entropy())

    def d_entropy(self) -> Array:
        return _side_by_side(self.choices.d_entropy(), self.numbers.d_entropy())

    def kl_from(self, old: Array) -> Array:
        """KL(old ‖ self), where `old` are the other distribution's outputs."""
        logits, rest = self._split(old)
        return np.asarray(self.choices.kl_from(logits) + self.numbers.kl_from(rest))

    def d_kl_from(self, old: Array) -> Array:
        logits, rest = self._split(old)
        return _side_by_side(self.choices.d_kl_from(logits), self.numbers.d_kl_from(rest))

    def fisher(self, direction: Array) -> Array:
        logits, rest = self._split(direction)
        return _side_by_side(self.choices.fisher(logits), self.numbers.fisher(rest))

    def _split(self, array: Array) -> tuple[Array, Array]:
        logits = self.choices.outputs.shape[-1]
        return array[..., :logits], array[..., logits:]


@settings
class MixedHead:
    """Reads a network's outputs as the logits of `choices`, and then the means and ln σ of `numbers`."""

    kind: Literal["mixed"] = "mixed"
    choices: CategoricalHead
    numbers: GaussianHead

    @property
    def outputs(self) -> int:
        return self.choices.outputs + self.numbers.outputs

    def distribution(self, outputs: Array, mask: Array | None = None) -> Mixed:
        """The mask covers the choices alone."""
        logits = self.choices.outputs
        return Mixed(
            choices=self.choices.distribution(outputs[..., :logits], mask),
            numbers=self.numbers.distribution(outputs[..., logits:]),
        )

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        each = [self.choices.noise(generator, shape), self.numbers.noise(generator, shape)]
        return np.concatenate(each, axis=-1)


@record
class SoftMixed:
    """Choices beside squashed numbers, for SAC (Delalleau et al., 2019).

    Only the numbers are drawn. The critics take the chance of each combination of choices, and average.
    """

    choices: Categorical | MultiCategorical
    numbers: SquashedGaussian
    counts: tuple[int, ...]

    def greedy(self) -> Array:
        return _side_by_side(self.choices.greedy(), self.numbers.greedy())

    def sample(self, noise: Array) -> Array:
        gumbel, normal = np.split(noise, [sum(self.counts)], axis=-1)
        return _side_by_side(self.choices.sample(gumbel), self.numbers.sample(normal.astype(np.float32)))

    @derived
    def _places(self) -> Array:
        """Where the parts of each combination stand among the logits."""
        return np.asarray(combinations(self.counts) + offsets(self.counts))

    def draw(self, noise: Array) -> tuple[Array, Array]:
        """The numbers followed by those chances, and ln π as its mean over the choices."""
        numbers, log_prob = self.numbers.draw(noise)
        chances = self.choices.p[..., self._places].prod(axis=-1)
        return np.concatenate([numbers, chances], axis=-1), log_prob - self.choices.entropy()

    def backward(self, noise: Array, action: Array, *, d_action: Array, d_log_prob: Array) -> Array:
        """As for `SquashedGaussian`. A combination's chance p has the derivative p (onehot − π)."""
        numbers, chances = np.split(action, [noise.shape[-1]], axis=-1)
        d_numbers, d_chances = np.split(d_action, [noise.shape[-1]], axis=-1)
        one_hot = (self._places[..., None] == np.arange(sum(self.counts))).any(axis=1).astype(chances.dtype)
        pulls = chances * d_chances
        d_logits = pulls @ one_hot - pulls.sum(axis=-1, keepdims=True) * self.choices.p
        d_logits -= d_log_prob[..., None] * self.choices.d_entropy()
        return _side_by_side(
            d_logits, self.numbers.backward(noise, numbers, d_action=d_numbers, d_log_prob=d_log_prob)
        )


@settings
class SoftMixedHead(MixedHead):
    """Reads a network's outputs as the logits of `choices`, and then as squashed `numbers`."""

    kind: Literal["soft-mixed"] = "soft-mixed"  # type: ignore[assignment]
    numbers: SquashedHead  # type: ignore[assignment]

    def distribution(self, outputs: Array, mask: Array | None = None) -> SoftMixed:  # type: ignore[override]
        logits, rest = np.split(outputs, [self.choices.outputs], axis=-1)
        choices, numbers = self.choices.distribution(logits, mask), self.numbers.distribution(rest)
        return SoftMixed(choices=choices, numbers=numbers, counts=self.choices.counts)
