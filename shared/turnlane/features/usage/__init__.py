"""What was spent, by whom and when, and each tenant's monthly budget."""

from turnlane.features.usage.reading import roll_up_usage, spent_this_month, usage_ever, usage_page
