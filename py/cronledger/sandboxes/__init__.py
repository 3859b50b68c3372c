"""What each sandbox is granted: by mention, and by hand. runtime/sandbox/ holds it to that."""
