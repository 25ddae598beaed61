"""One module for each public function. Each checks its input and calls the packages above."""
