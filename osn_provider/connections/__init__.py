"""How a member of the network connects their account to a partner, and disconnects it."""
