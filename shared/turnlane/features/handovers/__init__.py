"""An agent hands its session to a person: the turn's reply goes out, and then the session is paused."""
