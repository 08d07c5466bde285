from turnlane.features.description import Feature

feature = Feature(routes=["routes"])
