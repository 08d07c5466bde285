"""`keep_messages_days`: erasing the old part of a session that goes on."""
