"""Step ceilings that meet an action's ceiling together."""

from tailgate_analysis.allocation.splitting import (
    FASTEST,
    Allocation,
    StepCeiling,
    allocate,
    overcommitted,
)
