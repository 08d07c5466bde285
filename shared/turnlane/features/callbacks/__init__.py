"""Deliveries: the callbacks that are to be sent, in order."""
