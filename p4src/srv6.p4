// Static SRv6: step past this switch's own segment, then forward towards the next one.
// A drop here ends ingress.

control Srv6(inout headers_t hdr, inout standard_metadata_t std, out bool routed) {
    // uN: the address is a 32-bit locator and a list of 16-bit uSIDs, of which ours is the first.
    action shift_usid() {
        hdr.ipv6.destination = hdr.ipv6.destination[127:96] ++ hdr.ipv6.destination[79:0] ++ 16w0;
    }

    // End: the address is ours alone, and the next one is in the SRH.
    action next_segment() {}

    table local_sids {
        key = {
            hdr.ipv6.destination: lpm @name("destination");
        }
        actions = {
            shift_usid;
            next_segment;
            @defaultonly NoAction;
        }
        const default_action = NoAction();
        size = 128;
    }

    action forward(port_t port) {
        std.egress_spec = port;
        hdr.ipv6.hop_limit = hdr.ipv6.hop_limit - 1;
    }

    table routes {
        key = {
            hdr.ipv6.destination: lpm @name("destination");
        }
        actions = {
            forward;
            @defaultonly NoAction;
        }
        const default_action = NoAction();
        size = 1024;
    }

    apply {
        index_t port = (index_t) std.ingress_port;

        routed = false;
        if (hdr.ipv6.hop_limit <= 1) {
            drop_hop_limit.count(port);
            mark_to_drop(std);
            exit;
        }
        switch (local_sids.apply().action_run) {
            next_segment: {
                if (!hdr.srh.isValid()
                        || hdr.srh.segments_left == 0
                        || hdr.srh.segments_left > hdr.srh.last_entry + 1
                        || hdr.srh.last_entry >= hdr.srh.length >> 1) {
                    drop_bad_segment.count(port);
                    mark_to_drop(std);
                    exit;
                }
                bit<8> left = hdr.srh.segments_left - 1;
                hdr.srh.segments_left = left;
                if (left == 0) { hdr.ipv6.destination = hdr.segments[0].sid; }
                else if (left == 1) { hdr.ipv6.destination = hdr.segments[1].sid; }
                else if (left == 2) { hdr.ipv6.destination = hdr.segments[2].sid; }
                else if (left == 3) { hdr.ipv6.destination = hdr.segments[3].sid; }
                else if (left == 4) { hdr.ipv6.destination = hdr.segments[4].sid; }
                else { hdr.ipv6.destination = hdr.segments[5].sid; }
            }
        }
        routed = routes.apply().hit;
    }
}
