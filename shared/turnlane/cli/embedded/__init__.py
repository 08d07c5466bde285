"""Private PostgreSQL and Redis servers, and the supervisor that `turnlane up` runs them under."""
