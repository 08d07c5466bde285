"""How the installation is doing: workers, backlog and totals."""

from turnlane.features.status.reading import (
    DURATION_BUCKETS,
    SAMPLING_SECONDS,
    backlog,
    installation_status,
    recent_samples,
    roll_up,
    sample_backlog,
    sample_if_no_worker,
    totals,
)
