"""Decomposition methods behind one interface, and the resampling around them."""
