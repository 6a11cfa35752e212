"""The cores of the visual pathway, one per module or package. `chain` connects them."""
