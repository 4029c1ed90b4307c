"""What a model fits before its classifier: filters, selections and harmonisation."""
