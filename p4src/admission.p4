// Chooses a packet's queue. Control and trimmed packets take the priority queue. Data takes the
// data queue if it fits, and is otherwise trimmed to its headers or dropped.

#define HAS_POOL

// As `bytes_in` and `bytes_out`, for all of the switch's data queues together.
register<bytes_t>(1) pool_in;
register<bytes_t>(1) pool_out;

// Gives a departing packet's bytes back to the pool.
control Release(in standard_metadata_t std) {
    // One action, because BMv2 locks the registers of an action against its other threads.
    action release() {
        bytes_t total;
        pool_out.read(total, 0);
        pool_out.write(0, total + std.packet_length);
    }

    apply {
        release();
    }
}

control Admission(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    bytes_t limit = 0;
    bit<1> may_trim = 0;
    bit<1> is_last_hop = 0;
    bytes_t pool = 0;
    bit<32> share = 0;
    bytes_t kept = TRIMMED_INNER_BYTES;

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

    // With a `shared_buffer` other than 0, a queue grows only while it is shorter than `alpha`
    // 65,536ths of what is free there. A trim keeps `extension` more bytes.
    action configure_in_full(
        bytes_t capacity, bytes_t ecn_min, bytes_t ecn_max, bytes_t ecn_ramp,
        bit<1> trimming, bit<1> last_hop, bit<8> extension, bytes_t shared_buffer, bit<32> alpha
    ) {
        configure(capacity, ecn_min, ecn_max, ecn_ramp, trimming, last_hop);
        kept = TRIMMED_INNER_BYTES + (bytes_t) extension;
        pool = shared_buffer;
        share = alpha;
    }

    // A port without an entry has no room for data.
    table queues {
        key = {
            std.egress_spec: exact @name("port");
        }
        actions = {
            configure;
            configure_in_full;
            @defaultonly NoAction;
        }
        const default_action = NoAction();
        size = PORTS;
    }

    apply {
        index_t port = (index_t) std.egress_spec;
        bit<6> dscp = hdr.ipv6.dscp;

        if (dscp == DSCP_CONTROL || dscp == DSCP_TRIMMED || dscp == DSCP_TRIMMED_LASTHOP
#ifdef HAS_TAG
                || dscp == DSCP_NOTICE
#endif
        ) {
            std.priority = PRIORITY_QUEUE;
            return;
        }

        bytes_t total_in;
        bytes_t total_out;
        queues.apply();
        bytes_in.read(total_in, port);
        bytes_out.read(total_out, port);
        bytes_t pooled;
        pool_in.read(pooled, 0);
        bytes_t depth = total_in - total_out;
        bool fits = depth + std.packet_length <= limit;
        if (pool != 0) {
            bytes_t released;
            pool_out.read(released, 0);
            bytes_t free = pool |-| (pooled - released);
            bool is_short = (bit<64>) depth << 16 < (bit<64>) share * (bit<64>) free;
            fits = fits && is_short && std.packet_length <= free;
        }

        if (fits) {
            std.priority = DATA_QUEUE;
            bytes_in.write(port, total_in + std.packet_length);
            pool_in.write(0, pooled + std.packet_length);
            enqueued.count(port);
        } else if (may_trim == 1 && (dscp == DSCP_TRIMMABLE || dscp == DSCP_TRIMMABLE_RETX)) {
            if (hdr.srh.isValid()) {
                kept = kept + 8 + ((bytes_t) hdr.srh.length << 3);
            }
            if (kept < (bytes_t) hdr.ipv6.payload_length) {
                hdr.ipv6.payload_length = (bit<16>) kept;
#ifdef HAS_TAG
                kept = kept + (hdr.tag.isValid() ? TAG_BYTES : 0);
#endif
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
