"""The audit trail: what people and keys have done. Routes add to it through `api/audit.py`."""
