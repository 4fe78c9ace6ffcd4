# Every key at its default. Naming this also makes algorithms other than NCCL's pay them.
{}
