"""The models that ship in the package, and the patients whom they were trained on."""
