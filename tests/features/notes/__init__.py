"""A small feature for the tests: notes on a session, each of which a job later writes in capitals."""
