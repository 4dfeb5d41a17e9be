"""Authentication and authorization: sign-in, roles, tokens and access to stored files."""
