// Chooses a packet's queue. Control and trimmed packets take the priority queue. Data takes the
// data queue if it fits, and is otherwise trimmed to its headers or dropped.

control Admission(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    bytes_t limit = 0;
    bit<1> may_trim = 0;
    bit<1> is_last_hop = 0;

    // Sizes are in bytes. Marking is off when `ecn_min` is above `capacity`.
    action configure(
        bytes_t capacity, bytes_t ecn_min, bytes_t ecn_max, bytes_t ecn_ramp,
        bit<1> trimming, bit<1> last_hop
    ) {
        limit = capacity;
        meta.ecn_min = ecn_min;
        meta.ecn_max = ecn_max;
        meta.ecn_ramp = ecn_ramp;
        may_trim = trimming;
        is_last_hop = last_hop;
    }

    // A port without an entry has no room for data.
    table queues {
        key = {
            std.egress_spec: exact @name("port");
        }
        actions = {
            configure;
            @defaultonly NoAction;
        }
        const default_action = NoAction();
        size = PORTS;
    }

    apply {
        index_t port = (index_t) std.egress_spec;
        bit<6> dscp = hdr.ipv6.dscp;

        if (dscp == DSCP_CONTROL || dscp == DSCP_TRIMMED || dscp == DSCP_TRIMMED_LASTHOP) {
            std.priority = PRIORITY_QUEUE;
            return;
        }

        bytes_t total_in;
        bytes_t total_out;
        queues.apply();
        bytes_in.read(total_in, port);
        bytes_out.read(total_out, port);
        total_in = total_in + std.packet_length;

        if (total_in - total_out <= limit) {
            std.priority = DATA_QUEUE;
            bytes_in.write(port, total_in);
            enqueued.count(port);
        } else if (may_trim == 1 && (dscp == DSCP_TRIMMABLE || dscp == DSCP_TRIMMABLE_RETX)) {
            bytes_t kept = TRIMMED_INNER_BYTES;
            if (hdr.srh.isValid()) {
                kept = kept + 8 + ((bytes_t) hdr.srh.length << 3);
            }
            if (kept < (bytes_t) hdr.ipv6.payload_length) {
                hdr.ipv6.payload_length = (bit<16>) kept;
                truncate(OUTER_BYTES + kept);
            }
            // The sender cannot route around a full last hop, so it must be able to tell.
            hdr.ipv6.dscp = is_last_hop == 1 ? DSCP_TRIMMED_LASTHOP : DSCP_TRIMMED;
            std.priority = PRIORITY_QUEUE;
            trimmed.count(port);
        } else {
            drop_queue_full.count(port);
            mark_to_drop(std);
        }
    }
}
