trimmed:
peak_queue_kb:
lost_without_trimming:
