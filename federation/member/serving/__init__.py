"""How a member's lists use the round that it serves. No request reaches the hub."""
