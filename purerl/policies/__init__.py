"""What agents learn, and the steps that the policy-gradient agents share."""

from typing import TypeAlias

from purerl.policies.network_policy import NetworkPolicy
from purerl.policies.table_policy import TablePolicy

__all__ = ["NetworkPolicy", "Policy", "TablePolicy"]

Policy: TypeAlias = NetworkPolicy | TablePolicy
"""All that acting needs: parameters, normalisers and spaces."""
