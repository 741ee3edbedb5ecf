"""From a workload to the disks, network, memory and partitions that it needs. It does no I/O."""

from siltmq._planning.capacity import Plan, Tier, plan
from siltmq._planning.inputs import Inputs
from siltmq._planning.reading import FIELDS, InputError, read_inputs

__all__ = ["FIELDS", "InputError", "Inputs", "Plan", "Tier", "plan", "read_inputs"]
