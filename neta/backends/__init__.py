"""How each agent program leads and works."""
