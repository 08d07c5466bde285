"""What a route is written with: its caller, its inputs and its responses. Only web processes import this."""
