"""What a page in a browser may do with the API, which anyone who opens that page can do too."""
