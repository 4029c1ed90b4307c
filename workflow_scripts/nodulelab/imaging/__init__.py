"""Scans, masks and the crops cut from them."""
