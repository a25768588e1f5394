"""How a user connects their social account: the client's side of OAuth 2, with PKCE."""
