"""Times fsmcp beside its peers, in one run, and checks that they give the same answers."""
