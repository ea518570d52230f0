"""The Parts, Structure and Dynamics model of Xu et al. (ICLR 2019)."""
