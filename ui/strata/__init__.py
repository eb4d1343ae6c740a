"""The strata dock: where super-resolution gains, stratum by stratum."""
