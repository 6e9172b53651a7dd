"""How files of earlier releases are read as today's. Finished files never change, so this happens on every read."""

from typing import Any

# The name that a field of a stored group had in format 1.
FORMER_NAMES = {("candidates", "pending"): "clues"}

# The text columns that each stored table has gained. They are empty in earlier files.
ADDED_TEXT_COLUMNS = {("roles", "contaminant")}

# The fields that each stored group has gained, with the values that the earlier release had in its code.
ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "tree_model": {
        "adduct_shares": {  # of release 0.1.0
            "[M+H]+": 0.64,
            "[M+Na]+": 0.12,
            "[M+K]+": 0.02,
            "[M+NH4]+": 0.13,
            "[M+H-H2O]+": 0.08,
            "[M]+": 0.01,
            "[M-H]-": 0.72,
            "[M+Cl]-": 0.05,
            "[M+HCOO]-": 0.19,
            "[M+CH3COO]-": 0.04,
        }
    }
}
