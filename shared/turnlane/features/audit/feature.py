from turnlane.features.audit.reading import forget_old_entries
from turnlane.features.audit.tables import audit
from turnlane.features.description import Feature, Periodic

feature = Feature(
    routes=["routes"],
    periodic=[Periodic("forget_old_audit_entries", forget_old_entries, seconds=60)],
    not_exported={audit: "It is this installation's own record."},
)
