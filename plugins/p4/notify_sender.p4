// An example of copying a packet. A port with a long queue sends a packet's headers straight back to
// its sender, which so hears of it without waiting for the receiver. A meter rations these notices.
// Run it with notify_sender.py as the controller, which makes the clone sessions and the routes back.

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
    @name(".notices") meter(PORTS, MeterType.packets) notices;

    apply {
        if (std.instance_type != 0) {
            // This is the copy. Its outer header now leads back, and the inner one names the packet.
            bit<128> sender = hdr.ipv6.source;
            hdr.ipv6.source = hdr.ipv6.destination;
            hdr.ipv6.destination = sender;
            hdr.ipv6.dscp = DSCP_NOTICE;
            bytes_t kept = hdr.udp.isValid() ? TRIMMED_INNER_BYTES - 40 : TRIMMED_INNER_BYTES;
            if (hdr.srh.isValid()) {
                kept = kept + 8 + ((bytes_t) hdr.srh.length << 3);
            }
            if (kept < (bytes_t) hdr.ipv6.payload_length) {
                hdr.ipv6.payload_length = (bit<16>) kept;
                truncate(OUTER_BYTES + (hdr.tag.isValid() ? TAG_BYTES : 0) + kept);
            }
        } else if (depth >= meta.ecn_min && hdr.ipv6.ecn != ECN_NOT_CAPABLE) {
            bit<2> colour;
            notices.execute_meter((index_t) std.egress_port, colour);
            if (colour == V1MODEL_METER_COLOR_GREEN) {
                // Session n leads to port n.
                clone(CloneType.E2E, (bit<32>) std.ingress_port);
            }
            hdr.ipv6.ecn = ECN_CONGESTED;
            marked.count((index_t) std.egress_port);
        }
    }
}

#include "pipeline.p4"
