from turnlane.features.description import Feature, Periodic
from turnlane.features.sessions.erasing import erase_expired

feature = Feature(
    routes=["routes", "transfer_routes"], periodic=[Periodic("erase_expired_sessions", erase_expired)]
)
