"""PLINK files, and genotypes beside a formula, with samples and variants by ID."""
