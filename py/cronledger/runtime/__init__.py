"""The scheduler and the runner. This package knows nothing of panels, reviews or users."""
