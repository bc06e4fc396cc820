"""Record the calls that one trial makes, and answer a later trial's calls from that recording."""
