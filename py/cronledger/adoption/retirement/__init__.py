"""Taking a panel's plain-text files off the disk, and bringing them back."""
