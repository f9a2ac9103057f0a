"""The fault simulator: the real router under seeded faults, and an auditor that checks it."""
