"""One host: a rank that runs its share of the job, the memory that peers write to, and its NIC."""
