roce_resent:
mrc_resent:
# The most PSNs that any packet was behind the highest that had arrived.
mrc_deepest:
