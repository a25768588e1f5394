"""What each party keeps to protect itself and to account for itself: keys and an audit log."""
