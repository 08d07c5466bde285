"""What a server process needs, whatever it serves: logs, background loops and fair shares."""
