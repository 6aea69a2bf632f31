"""What all of isotune's processes on one machine share: its cores and its locks."""
