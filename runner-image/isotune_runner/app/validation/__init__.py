"""`isotune validate --build`: the faults that a first trial would meet, found with no GPU."""
