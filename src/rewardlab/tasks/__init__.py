"""What happens: worlds that report facts and pay nothing."""
