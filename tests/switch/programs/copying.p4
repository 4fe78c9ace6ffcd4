// Clones, multicasts, resubmits, recirculates, meters or reports a frame, as its first bytes ask,
// and writes into it what each stage saw.

#include <core.p4>
#include <v1model.p4>

header order_t {
    bit<8> port;
    bit<1> clone_in;
    bit<1> clone_out;
    bit<1> resubmit;
    bit<1> recirculate;
    bit<1> drop_in;
    bit<1> drop_out;
    bit<1> cut;
    bit<1> report;
    bit<8> group;
    bit<8> session;
    bit<8> meter;
    bit<8> number;
}
header seen_t {
    bit<8> ingress_type;
    bit<8> ingress_port;
    bit<8> egress_type;
    bit<8> egress_port;
    bit<8> port_in_egress;
    bit<8> rid;
    bit<8> kept;
    bit<8> lost;
    bit<8> length;
    bit<8> colour;
    bit<8> direct_colour;
    bit<8> egresses;
}
// Added in egress, and unknown to the parser.
header extra_t { bit<16> mark; }
struct headers_t { order_t order; seen_t seen; extra_t extra; }

struct metadata_t {
    @field_list(1) bit<8> kept;
    bit<8> lost;
}
struct report_t { bit<8> number; bit<9> port; }

counter(8, CounterType.packets) rx;

#define ARGUMENTS inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std

parser Parse(packet_in frame, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std) {
    state start {
        frame.extract(hdr.order);
        frame.extract(hdr.seen);
        transition accept;
    }
}

control In(ARGUMENTS) {
    meter(4, MeterType.packets) packets;
    direct_meter<bit<8>>(MeterType.bytes) bytes;

    action police() { bytes.read(hdr.seen.direct_colour); }

    table policed {
        key = { hdr.order.meter: exact @name("meter"); }
        actions = { police; }
        meters = bytes;
    }

    apply {
        hdr.seen.ingress_type = (bit<8>) std.instance_type;
        hdr.seen.ingress_port = (bit<8>) std.ingress_port;
        meta.kept = meta.kept + 1;
        meta.lost = meta.lost + 1;
        std.egress_spec = (bit<9>) hdr.order.port;
        std.mcast_grp = (bit<16>) hdr.order.group;
        packets.execute_meter((bit<32>) hdr.order.meter, hdr.seen.colour);
        policed.apply();
        if (std.instance_type == 0) {
            rx.count((bit<32>) std.ingress_port);
            if (hdr.order.clone_in == 1) {
                clone_preserving_field_list(CloneType.I2E, (bit<32>) hdr.order.session, 1);
            }
            if (hdr.order.resubmit == 1) { resubmit_preserving_field_list(1); }
            if (hdr.order.report == 1) { digest<report_t>(1, {hdr.order.number, std.ingress_port}); }
        }
        if (hdr.order.cut == 1) { truncate(40); }
        if (hdr.order.drop_in == 1) { mark_to_drop(std); }
    }
}

control Out(ARGUMENTS) {
    apply {
        hdr.seen.egress_type = (bit<8>) std.instance_type;
        hdr.seen.egress_port = (bit<8>) std.egress_port;
        hdr.seen.port_in_egress = (bit<8>) std.ingress_port;
        hdr.seen.rid = (bit<8>) std.egress_rid;
        hdr.seen.kept = meta.kept;
        hdr.seen.lost = meta.lost;
        hdr.seen.length = (bit<8>) std.packet_length;
        hdr.seen.egresses = hdr.seen.egresses + 1;
        if (hdr.extra.isValid()) { hdr.extra.mark = hdr.extra.mark + 1; }
        if (hdr.order.clone_out == 1) {
            hdr.order.clone_out = 0;
            hdr.extra.setValid();
            hdr.extra.mark = 0xbee0;
            clone_preserving_field_list(CloneType.E2E, (bit<32>) hdr.order.session, 1);
        }
        if (hdr.order.recirculate == 1) {
            // With the number 255 it goes round for ever.
            hdr.order.recirculate = hdr.order.number == 255 ? 1w1 : 0;
            recirculate_preserving_field_list(1);
        }
        if (hdr.order.drop_out == 1 && std.instance_type != 2) { mark_to_drop(std); }
    }
}

control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
control Emit(packet_out frame, in headers_t hdr) { apply { frame.emit(hdr); } }
V1Switch(Parse(), NoChecksum(), In(), Out(), NoChecksum(), Emit()) main;
