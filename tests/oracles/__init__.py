"""Plain, slow reference implementations that the fast code is tested against."""
