"""Checks BMv2 JSON and turns it into the typed form. `stages.read_form` is the way in."""
