"""The chat-completions protocol, which the `openai` and `dedalus` engines speak."""
