"""Who may call, and what: certificates, tokens and roles."""
