"""The work around learning: auditing labels, sorting new photos and explaining an answer."""
