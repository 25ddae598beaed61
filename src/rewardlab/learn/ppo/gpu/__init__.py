"""The update of several seeds at once, in JAX. Only this package needs the `cuda` extra."""
