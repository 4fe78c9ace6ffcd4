// Queues a frame where it asks to go, and writes into it what the queue did.

#include "common.p4"

header stamp_t {
    bit<8> port;
    bit<8> priority;
    bit<8> drop_in_egress;
    bit<8> ahead;
    bit<8> behind;
    bit<8> queued_at;
    bit<8> waited;
    bit<8> die;
}
struct headers_t { stamp_t stamp; }

parser Parse(PARSER_ARGUMENTS) {
    state start {
        frame.extract(hdr.stamp);
        transition accept;
    }
}

control In(PIPELINE_ARGUMENTS) {
    apply {
        COUNT_ARRIVAL;
        std.egress_spec = (bit<9>) hdr.stamp.port;
        std.priority = (bit<3>) hdr.stamp.priority;
    }
}

control Out(PIPELINE_ARGUMENTS) {
    apply {
        hdr.stamp.ahead = (bit<8>) std.enq_qdepth;
        hdr.stamp.behind = (bit<8>) std.deq_qdepth;
        hdr.stamp.queued_at = (bit<8>) std.enq_timestamp;
        hdr.stamp.waited = (bit<8>) std.deq_timedelta;
        random(hdr.stamp.die, 1, 6);
        if (hdr.stamp.drop_in_egress == 1) { mark_to_drop(std); }
    }
}

EMPTY_CHECKSUM
EMIT_ALL
V1Switch(Parse(), NoChecksum(), In(), Out(), NoChecksum(), Emit()) main;
