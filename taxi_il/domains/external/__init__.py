"""Any Gymnasium or PettingZoo environment as a domain."""
