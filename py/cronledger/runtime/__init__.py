"""The scheduler and the runner. Knows nothing of panels, reviews or users."""
