// Marks a departing data packet by the bytes still waiting behind it: never below `ecn_min`, always
// from `ecn_max`, and in between with a probability that would reach 1 at `ecn_ramp`.

control Marking(
    inout headers_t hdr, in metadata_t meta, in standard_metadata_t std, in bytes_t depth
) {
    apply {
        if (depth >= meta.ecn_min && hdr.ipv6.ecn != ECN_NOT_CAPABLE) {
            bytes_t threshold;
            random(threshold, meta.ecn_min, meta.ecn_ramp);
            if (depth >= threshold || depth >= meta.ecn_max) {
                hdr.ipv6.ecn = ECN_CONGESTED;
                marked.count((index_t) std.egress_port);
            }
        }
    }
}
