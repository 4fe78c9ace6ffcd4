"""Frame formats. Every offset into a frame is in this package; the NIC uses the fields' names."""
