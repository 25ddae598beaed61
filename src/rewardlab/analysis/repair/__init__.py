"""Changes to a misaligned reward, each checked by an audit of its own."""
