"""How far predictions can be trusted: scores, intervals, applicability and paired tests."""
