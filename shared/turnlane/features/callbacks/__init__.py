"""Deliveries: the callbacks that are to be sent, in order. The worker sends them."""
