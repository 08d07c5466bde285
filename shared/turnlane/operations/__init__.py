"""What spans the store and the bus, for every API and command to call."""
