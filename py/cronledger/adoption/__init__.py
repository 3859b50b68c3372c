"""Moving a reviewed panel into the store. Short-lived and privileged."""
