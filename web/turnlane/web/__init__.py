"""The Flask application: native API, OpenAI-compatible API and console."""
