"""What every package needs: errors, settings, files, compiled kernels and users' code."""
