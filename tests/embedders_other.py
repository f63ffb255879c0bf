"""The other embedders' variants; each entry holds the fields of `embedders.Variant`."""

SETTINGS = {}
