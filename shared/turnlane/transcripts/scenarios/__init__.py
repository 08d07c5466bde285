"""Scenarios: conversations that are written to test an agent, with what must hold in them."""
