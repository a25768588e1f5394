"""How alike two accounts are, from what they post, whom they follow and what they react to."""
