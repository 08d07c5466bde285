"""The Agent-User Interaction protocol, which `HttpAgent` and CopilotKit speak."""
