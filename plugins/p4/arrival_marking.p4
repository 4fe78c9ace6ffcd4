// An example of a program of your own: the bundled one with another Marking control. Like many
// switches, it marks by the queue that a packet found on arrival, so its news is a queue older.

#include <core.p4>
#include <v1model.p4>

#include "headers.p4"
#include "state.p4"
#include "parser.p4"
#include "faults.p4"
#include "srv6.p4"
#include "routing.p4"
#include "admission.p4"

control Marking(
    inout headers_t hdr, in metadata_t meta, in standard_metadata_t std, in bytes_t depth
) {
    apply {
        bytes_t found = (bytes_t) std.enq_qdepth * std.packet_length;
        if (found >= meta.ecn_min && hdr.ipv6.ecn != ECN_NOT_CAPABLE) {
            hdr.ipv6.ecn = ECN_CONGESTED;
            marked.count((index_t) std.egress_port);
        }
    }
}

#include "pipeline.p4"
