// Counters and registers, each indexed by port. A frame counted in `rx` ends in `tx` or in exactly
// one `drop_` counter, which is how a run accounts for every frame.

// By ingress port.
counter(PORTS, CounterType.packets) rx;
counter(PORTS, CounterType.packets) drop_fault_in;
counter(PORTS, CounterType.packets) drop_malformed;
counter(PORTS, CounterType.packets) drop_hop_limit;
counter(PORTS, CounterType.packets) drop_bad_segment;
counter(PORTS, CounterType.packets) drop_no_route;

// By egress port.
counter(PORTS, CounterType.packets) tx;
counter(PORTS, CounterType.packets) drop_fault_out;
counter(PORTS, CounterType.packets) drop_queue_full;
counter(PORTS, CounterType.packets) trimmed;
counter(PORTS, CounterType.packets) marked;

// v1model shows a queue's depth only in egress, too late to trim. So ingress counts bytes into the
// data queue, egress counts them out, and the difference is the depth. Each register has one writer.
register<bytes_t>(PORTS) bytes_in;
register<bytes_t>(PORTS) bytes_out;

// The same two totals for the control plane, since BMv2's P4Runtime cannot read registers.
counter(PORTS, CounterType.packets_and_bytes) enqueued;
counter(PORTS, CounterType.packets_and_bytes) dequeued;
