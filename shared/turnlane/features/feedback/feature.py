from turnlane.features.description import Feature

feature = Feature(
    routes=["routes"],
    hooks={"turn_fields": "t.feedback,", "turn_redacted": "PERFORM forget_comment(p_turn_id);"},
)
