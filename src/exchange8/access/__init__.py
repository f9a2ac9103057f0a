"""Who is asking, and whether they may: tokens, policy, secrets and TLS."""
