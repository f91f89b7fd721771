"""What a check did and what it left out: the one record from which every pass is reported."""
