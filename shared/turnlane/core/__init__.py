"""Types and rules that every other package shares. Talks to no server."""
