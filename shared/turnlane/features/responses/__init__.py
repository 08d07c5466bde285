"""What OpenAI's Responses and Conversations are stored as: turns and sessions."""
