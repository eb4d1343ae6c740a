"""The Processing provider: parameters, help and the styling of results; no arithmetic."""
