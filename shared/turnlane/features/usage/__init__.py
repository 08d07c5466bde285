"""What was spent, by whom and when, and each tenant's monthly budget."""
