// Counts a packet out of the data queue and marks it by the bytes still waiting behind it:
// never below `ecn_min`, always from `ecn_max`, and with rising probability in between.

control Marking(inout headers_t hdr, in metadata_t meta, in standard_metadata_t std) {
    apply {
        if (std.priority != DATA_QUEUE) {
            return;
        }

        index_t port = (index_t) std.egress_port;
        bytes_t total_in;
        bytes_t total_out;
        bytes_out.read(total_out, port);
        total_out = total_out + std.packet_length;
        bytes_out.write(port, total_out);
        dequeued.count(port);

        bytes_in.read(total_in, port);
        bytes_t depth = total_in - total_out;
        if (depth >= meta.ecn_min && hdr.ipv6.ecn != ECN_NOT_CAPABLE) {
            bytes_t threshold;
            random(threshold, meta.ecn_min, meta.ecn_max);
            if (depth >= threshold) {
                hdr.ipv6.ecn = ECN_CONGESTED;
                marked.count(port);
            }
        }
    }
}
