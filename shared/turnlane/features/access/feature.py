from turnlane.features.access.browser_tokens import forget_expired_tokens
from turnlane.features.access.tables import browser_tokens
from turnlane.features.description import Feature, Periodic

feature = Feature(
    routes=["routes"],
    periodic=[Periodic("forget_expired_tokens", forget_expired_tokens)],
    not_exported={browser_tokens: "A token is a credential."},
)
