"""What runners say to the ledger and to the command that starts them."""
