"""`incommon erase`: the only code that rewrites stored data."""
