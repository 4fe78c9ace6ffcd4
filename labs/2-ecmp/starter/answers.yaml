# On the busiest link between switches.
most_flows:
roce_over_bound:
mrc_over_bound:
