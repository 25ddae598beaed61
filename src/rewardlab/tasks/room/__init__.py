"""The continuous room of Schmidhuber's explorer."""
