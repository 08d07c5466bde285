"""One adapter for each platform that Turnlane knows."""
