"""A bookshop to click through. It uses PPSR as any shop would: by one script tag and two calls."""
