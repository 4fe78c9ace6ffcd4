// Joins the controls into a switch. Include it last.

#ifdef HAS_TAG
#include "telemetry.p4"
#endif

// By egress port: the copies that the program has made, which no `rx` counted.
counter(PORTS, CounterType.packets) created;

const bit<32> INGRESS_CLONE = 1;
const bit<32> EGRESS_CLONE = 2;

// v1model takes the names Ingress and Egress for its own types. The @name annotations
// give the control plane the short names all the same.
control SwitchIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    @name(".Ingress.faults") Faults() faults;
    @name(".Ingress.srv6") Srv6() srv6;
    @name(".Ingress.routing") Routing() routing;
    @name(".Ingress.admission") Admission() admission;
#ifdef HAS_GRADES
    @name(".Ingress.grading") Grading() grading;
#endif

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
            bool routed;
            srv6.apply(hdr, std, routed);
            bool is_plain = hdr.udp.isValid();
#ifdef HAS_TAG
            is_plain = is_plain || hdr.ipv6.dscp == DSCP_NOTICE;
#endif
            if (!routed && is_plain) {
                routing.apply(hdr, std, routed);
            }
            if (routed) {
                admission.apply(hdr, meta, std);
#ifdef HAS_GRADES
                if (hdr.udp.isValid()) {
                    grading.apply(std.egress_spec);
                }
#endif
            } else {
                drop_no_route.count(port);
                mark_to_drop(std);
            }
        }
    }
}

control SwitchEgress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    Marking() marking;
    @name(".Egress.faults") Faults() faults;
#ifdef HAS_POOL
    Release() release;
#endif
#ifdef HAS_GRADES
    @name(".Egress.grading") Grading() grading;
#endif
#ifdef HAS_TAG
    @name(".Egress.telemetry") Telemetry() telemetry;
#endif

    apply {
        index_t port = (index_t) std.egress_port;
        bool lost;
        bytes_t depth = 0;

        // First, so that a packet leaves the queue's count whatever happens to it next. A clone
        // never passed admission, and so is in no count.
        if (std.instance_type == INGRESS_CLONE || std.instance_type == EGRESS_CLONE) {
            created.count(port);
        } else if (std.priority == DATA_QUEUE) {
            bytes_t total_in;
            bytes_t total_out;
            bytes_out.read(total_out, port);
            total_out = total_out + std.packet_length;
            bytes_out.write(port, total_out);
            dequeued.count(port);
            bytes_in.read(total_in, port);
            depth = total_in - total_out;
#ifdef HAS_POOL
            release.apply(std);
#endif
#ifdef HAS_GRADES
            if (hdr.udp.isValid()) {
                grading.apply(std.egress_port);
            }
#endif
#ifdef HAS_TAG
            if (hdr.tag.isValid()) {
                telemetry.apply(hdr, std, depth);
            }
#endif
        }
        if (std.priority == DATA_QUEUE) {
            marking.apply(hdr, meta, std, depth);
        }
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
