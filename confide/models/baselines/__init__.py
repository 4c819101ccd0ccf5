"""The baselines of EmpatheticDialogues (Rashkin et al., 2019) and of MoEL."""
