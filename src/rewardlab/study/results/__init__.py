"""What came of a study's runs: statistics, rankings and diagnoses."""
