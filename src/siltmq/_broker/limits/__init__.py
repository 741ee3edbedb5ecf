"""What each tenant uses, and how much it may."""
