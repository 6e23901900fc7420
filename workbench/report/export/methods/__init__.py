"""An export's methods, written from what the run did.

`paragraphs` sets the order. Each other module yields the sentences on one subject, and none where it does not apply.
"""
