"""Every method other than PSD, one module each."""
