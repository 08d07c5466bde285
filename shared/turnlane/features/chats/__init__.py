"""Chats of front ends that resend the whole conversation: what is new in a request, and what a page shows."""
