"""Emp-RFT (Kim et al., 2022), reconstructed: replies that follow how emotion and keywords move between turns."""
