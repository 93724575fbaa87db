"""The parts of the search over numeric tables, whose rows are points."""
