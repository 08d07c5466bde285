"""OpenAI's Responses and Conversations API, as a translation onto sessions and turns."""
