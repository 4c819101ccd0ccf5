"""MoEL, the Mixture of Empathetic Listeners (Lin et al., 2019)."""
