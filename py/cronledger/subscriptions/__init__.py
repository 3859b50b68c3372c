"""Reading, editing and pulling subscriptions."""
