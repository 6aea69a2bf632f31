"""`isotune interference`: the same candidates, timed alone and several at once on one device."""
