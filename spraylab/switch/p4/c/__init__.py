"""The C back end. `assemble` writes the source, `library` compiles it, and `running` calls it."""
