// Conventional IPv6 forwarding, for packets that carry no path: the switch picks one of a group of
// next hops for each flow, flowlet or packet. A group is a row of buckets, each naming a port.

#include "adaptive.p4"

const bit<32> FLOWLETS = 16384;

control Routing(inout headers_t hdr, inout standard_metadata_t std, out bool routed) {
    bit<16> row = 0;
    bit<16> width = 0;
    bit<16> bucket = 0;
    bit<32> flow = 0;
    bit<16> draw = 0;
    bit<48> gap = 0;
    slots_t members = 0;
    bit<48> staleness = 0;

    LeastLoaded() least_loaded;
    DrawSlot() draw_slot;

    register<bit<48>>(FLOWLETS) flowlet_ends;
    register<bit<16>>(FLOWLETS) flowlet_draws;

    action forward(port_t port) {
        std.egress_spec = port;
        hdr.ipv6.hop_limit = hdr.ipv6.hop_limit - 1;
        routed = true;
    }

    // `salt` differs between switches, or those of one path would all choose alike.
    action per_flow(bit<16> group, bit<16> buckets, bit<32> salt) {
        row = group;
        width = buckets;
        flow = salt;
    }

    // A flow may move once it has been idle for more than `idle_us`.
    action per_flowlet(bit<16> group, bit<16> buckets, bit<48> idle_us) {
        row = group;
        width = buckets;
        gap = idle_us;
    }

    action per_packet(bit<16> group, bit<16> buckets) {
        row = group;
        width = buckets;
        random(draw, 0, 0xffff);
    }

    // Here a bucket is a slot. Each packet takes the least loaded of `slots`, or each flowlet if
    // `idle_us` is not 0. Control packets are hashed.
    action per_load(bit<16> group, slots_t slots, bit<32> salt, bit<48> idle_us, bit<48> stale_us) {
        row = group;
        members = slots;
        flow = salt;
        gap = idle_us;
        staleness = stale_us;
    }

    action hash_flow() {
        bit<32> crc;
        hash(
            crc, HashAlgorithm.crc32, 32w0,
            {hdr.ipv6.source, hdr.ipv6.destination, hdr.udp.source_port, hdr.udp.destination_port},
            33w0x100000000
        );
        // A CRC is linear, so salting it alone would leave the same flows colliding everywhere.
        flow = (flow ^ crc) * 0x9e3779b1;
        flow = (flow ^ flow >> 15) * 0x85ebca6b;
        draw = flow[31:16];
    }

    table prefixes {
        key = {
            hdr.ipv6.destination: lpm @name("destination");
        }
        actions = {
            forward;
            per_flow;
            per_flowlet;
            per_packet;
            per_load;
            @defaultonly NoAction;
        }
        const default_action = NoAction();
        size = 8192;
    }

    table groups {
        key = {
            row: exact @name("group");
            bucket: exact @name("bucket");
        }
        actions = {
            forward;
            @defaultonly NoAction;
        }
        const default_action = NoAction();
        size = 8192;
    }

    apply {
        routed = false;
        switch (prefixes.apply().action_run) {
            per_flow: {
                hash_flow();
            }
            per_flowlet: {
                hash_flow();
                index_t cell = (index_t) draw & FLOWLETS - 1;
                bit<48> ends;
                flowlet_ends.read(ends, cell);
                flowlet_draws.read(draw, cell);
                if (std.ingress_global_timestamp >= ends) {
                    random(draw, 0, 0xffff);
                    flowlet_draws.write(cell, draw);
                }
                flowlet_ends.write(cell, std.ingress_global_timestamp + gap + 1);
            }
            per_load: {
                hash_flow();
                index_t cell = (index_t) draw & FLOWLETS - 1;
                bit<48> now = std.ingress_global_timestamp;
                bool is_data = hdr.ipv6.dscp != DSCP_CONTROL;
                bit<48> ends;
                flowlet_ends.read(ends, cell);
                flowlet_draws.read(bucket, cell);
                // Another flow may share the cell, and lead elsewhere.
                if (!is_data || now >= ends || (members >> bucket[7:0])[0:0] == 0) {
                    slots_t best = members;
                    if (is_data) {
                        least_loaded.apply(best, staleness, now);
                        random(draw, 0, 0xffff);
                    }
                    draw_slot.apply(best, draw, bucket);
                }
                if (is_data && gap != 0) {
                    flowlet_draws.write(cell, bucket);
                    flowlet_ends.write(cell, now + gap + 1);
                }
            }
        }
        if (width != 0) {
            bucket = (bit<16>) ((bit<32>) draw * (bit<32>) width >> 16);
        }
        if (width != 0 || members != 0) {
            groups.apply();
        }
    }
}
