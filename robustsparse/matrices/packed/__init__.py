"""Genotypes of two bits each, read where they lie in PLINK's .bed files."""
