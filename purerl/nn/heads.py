"""What a network's outputs stand for. A head turns them into a distribution over actions.

A distribution is set by `outputs` `[..., K]`, and each of its derivatives is by those outputs. An action is
`[..., parts]`. Sampling takes noise, not a key.
"""

from typing import Annotated, TypeAlias

from pydantic import Field

from purerl.nn.categorical import Categorical, CategoricalHead, MultiCategorical
from purerl.nn.gaussian import Gaussian, GaussianHead
from purerl.nn.mixed import Mixed, MixedHead, SoftMixedHead
from purerl.nn.squashed import DeterministicHead, SquashedHead

Distribution: TypeAlias = Categorical | MultiCategorical | Gaussian | Mixed
"""Those that can give the probability of a stored action, as the policy-gradient agents need."""
Head: TypeAlias = Annotated[
    CategoricalHead | GaussianHead | MixedHead | SoftMixedHead | SquashedHead | DeterministicHead,
    Field(discriminator="kind"),
]
"""The heads that a stored policy may name. Each has `outputs`, `distribution` and `noise`."""
