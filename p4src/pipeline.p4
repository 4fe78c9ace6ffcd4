// Joins the controls into a switch. Include it last.

// v1model takes the names Ingress and Egress for its own types. The @name annotations
// give the control plane the short names all the same.
control SwitchIngress(inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    @name(".Ingress.faults") Faults() faults;
    @name(".Ingress.srv6") Srv6() srv6;
    @name(".Ingress.routing") Routing() routing;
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
            bool routed;
            srv6.apply(hdr, std, routed);
            if (!routed && hdr.udp.isValid()) {
                routing.apply(hdr, std, routed);
            }
            if (routed) {
                admission.apply(hdr, meta, std);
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

    apply {
        index_t port = (index_t) std.egress_port;
        bool lost;

        // First, so that a packet leaves the queue's count whatever happens to it next.
        if (std.priority == DATA_QUEUE) {
            bytes_t total_in;
            bytes_t total_out;
            bytes_out.read(total_out, port);
            total_out = total_out + std.packet_length;
            bytes_out.write(port, total_out);
            dequeued.count(port);
            bytes_in.read(total_in, port);
            marking.apply(hdr, meta, std, total_in - total_out);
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
