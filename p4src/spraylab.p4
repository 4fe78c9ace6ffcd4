// The switch of every plane. It follows the SRv6 path that the sending NIC wrote into the packet,
// and has no routing protocol and no learning.

#include <core.p4>
#include <v1model.p4>

#include "headers.p4"
#include "state.p4"
#include "parser.p4"
#include "faults.p4"
#include "srv6.p4"
#include "admission.p4"
#include "marking.p4"

// v1model takes the names Ingress and Egress for its own types. The @name annotations
// give the control plane the short names all the same.
control SwitchIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    @name(".Ingress.faults") Faults() faults;
    @name(".Ingress.srv6") Srv6() srv6;
    @name(".Ingress.admission") Admission() admission;

    apply {
        index_t port = (index_t) std.ingress_port;
        bool lost;

        rx.count(port);
        faults.apply(std.ingress_port, lost);
        if (lost) {
            drop_fault_in.count(port);
            mark_to_drop(std);
        } else if (std.parser_error != error.NoError) {
            drop_malformed.count(port);
            mark_to_drop(std);
        } else {
            srv6.apply(hdr, std);
            admission.apply(hdr, meta, std);
        }
    }
}

control SwitchEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    Marking() marking;
    @name(".Egress.faults") Faults() faults;

    apply {
        index_t port = (index_t) std.egress_port;
        bool lost;

        // First, so that a packet leaves the queue's count whatever happens to it next.
        marking.apply(hdr, meta, std);
        faults.apply(std.egress_port, lost);
        if (lost) {
            drop_fault_out.count(port);
            mark_to_drop(std);
        } else {
            tx.count(port);
        }
    }
}

// IPv6 has no header checksum, and the iCRC leaves out everything that a switch rewrites.
control NoChecksum(inout headers_t hdr, inout metadata_t meta) {
    apply {}
}

V1Switch(
    FrameParser(), NoChecksum(), SwitchIngress(), SwitchEgress(), NoChecksum(), FrameDeparser()
) main;
