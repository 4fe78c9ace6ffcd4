"""The MRC NIC. It does no I/O: frames and the time go in, frames and a deadline come out."""
