"""Speed measurements, and the studies behind the docs' figures."""
