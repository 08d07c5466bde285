"""From one message, as another program wrote it, to messages in OpenAI's chat format."""
