"""What agents learn: policies that act, and that can be stored."""

from typing import TypeAlias, cast

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.policies.lineup import Lineup, Seat
from purerl.policies.network_policy import NetworkPolicy
from purerl.policies.replay_policies import ActorCriticsPolicy, QNetworkPolicy
from purerl.policies.separate_heads import SeparateHeads
from purerl.policies.table_policy import TablePolicy

__all__ = ["POLICIES", "NetworkPolicy", "Policy", "TablePolicy", "as_policy", "policy_for"]

Policy: TypeAlias = NetworkPolicy | TablePolicy
"""What `load_policy` returns. It has all that acting needs: parameters, normalisers and spaces.
That of a game is a `Lineup` of these, from which `player=` picks one."""
POLICIES: dict[str, type[Policy | Lineup]] = {
    kind.kind: kind
    for kind in (NetworkPolicy, SeparateHeads, TablePolicy, QNetworkPolicy, ActorCriticsPolicy, Lineup, Seat)
}
"""The kinds of policy that a file may hold."""


def as_policy(thing: object) -> Policy:
    """A policy itself, or that of a snapshot or of an agent's state."""
    if not isinstance(policy := getattr(thing, "policy", thing), Behaviour):
        raise InputError(f"A {type(thing).__name__} is not a policy. Get one from train() or load_policy().")
    return cast(Policy, policy)


def policy_for(thing: object, player: object) -> Policy:
    """The same, and of a game's policy that of one player."""
    if isinstance(policy := cast(Behaviour, as_policy(thing)), Lineup):
        return policy.of(player)
    if player is not None:
        raise InputError(f"player={player!r} would have no effect, since this policy is for one agent.")
    return cast(Policy, policy)
