# Predict
first_burst_kb:
turn_us:

# Measure
nscc_trimmed:
credit_trimmed:

# Explain: two letters.
why_trims:
why_totals:
