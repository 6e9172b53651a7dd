"""One module for each program or repository that writes quantification tables."""
