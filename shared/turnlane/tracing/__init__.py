"""OpenTelemetry traces. Until `start_tracing` has turned them on, every span does nothing."""
