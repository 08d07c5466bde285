"""Clients that wait: long polls, a turn's stream and a session's stream."""
