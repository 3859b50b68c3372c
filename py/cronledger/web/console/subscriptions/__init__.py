"""The pages for subscriptions."""
