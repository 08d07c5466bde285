"""The turnlane command and the embedded servers."""
