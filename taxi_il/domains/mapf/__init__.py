"""Multi-agent path finding, by the rules of POGEMA (Skrynnik et al., 2025)."""
