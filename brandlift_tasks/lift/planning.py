"""How many responses a study needs."""

import math
from statistics import NormalDist

from brandlift_tasks.errors import ConfigError


def responses_needed(
    lift: float,
    *,
    baseline: float = 0.5,
    treatment_share: float = 0.7,
    confidence: float = 0.8,
    power: float = 0.8,
) -> int:
    """Responses, in both arms together, that detect a true `lift` with probability `power`.

    This is the two-proportion formula, for the one-sided test that goes with `confidence`.
    """
    shares = {
        "lift": lift,
        "baseline": baseline,
        "treatment share": treatment_share,
        "confidence": confidence,
        "power": power,
    }
    for name, share in shares.items():
        if not 0 < share < 1:
            raise ConfigError(f"The {name} must lie between 0 and 1 (2% is 0.02), not {share:g}.")
    treated = baseline + lift
    if treated > 1:
        raise ConfigError(f"A baseline of {baseline:g} leaves no room for a lift of {lift:g}.")
    control_share = 1 - treatment_share
    pooled = baseline + treatment_share * lift
    null = pooled * (1 - pooled) / (treatment_share * control_share)
    true = treated * (1 - treated) / treatment_share + baseline * (1 - baseline) / control_share
    z = NormalDist().inv_cdf
    reach = z((1 + confidence) / 2) * math.sqrt(null) + z(power) * math.sqrt(true)
    return math.ceil((max(reach, 0) / lift) ** 2)
