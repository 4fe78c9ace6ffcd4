// Every kind of table. `which` picks one, and its action leaves a mark in `result`.

#include "common.p4"

header query_t { bit<8> which; bit<8> a; bit<4> b; bit<12> c; bit<8> result; }
struct headers_t { ethernet_t ethernet; query_t query; }

parser Parse(PARSER_ARGUMENTS) {
    state start {
        frame.extract(hdr.ethernet);
        frame.extract(hdr.query);
        transition accept;
    }
}

control In(PIPELINE_ARGUMENTS) {
    direct_counter(CounterType.packets_and_bytes) hits;
    action_profile(8) profile;
    action_selector(HashAlgorithm.crc16, 16, 16) spread;

    action mark(bit<8> value) { hdr.query.result = value; }
    action drop() { mark_to_drop(std); }
    action stop() { exit; }

    table by_exact {
        key = { hdr.query.a: exact @name("a"); hdr.query.b: exact @name("b"); }
        actions = { mark; drop; stop; }
        default_action = mark(0xee);
        counters = hits;
        size = 4;
    }
    table by_prefix {
        key = { hdr.query.b: exact @name("b"); hdr.query.a: lpm @name("a"); }
        actions = { mark; @defaultonly NoAction; }
        const default_action = NoAction();
    }
    table by_priority {
        key = {
            hdr.query.a: ternary @name("a");
            hdr.query.b: optional @name("b");
            hdr.query.c: range @name("c");
        }
        actions = { mark; drop; }
    }
    table constant {
        key = { hdr.query.a & 0x3f: ternary @name("a"); }
        actions = { mark; drop; }
        const entries = {
            3: mark(1);
            1 &&& 1: mark(2);
            2: drop();
        }
    }
    table by_member {
        key = { hdr.query.a: exact @name("a"); }
        actions = { mark; }
        implementation = profile;
    }
    table by_group {
        key = { hdr.query.a: exact @name("a"); hdr.query.c: selector; }
        actions = { mark; }
        implementation = spread;
    }

    apply {
        COUNT_ARRIVAL;
        std.egress_spec = 1;
        if (!hdr.query.isValid()) { return; }
        if (hdr.query.which == 0) {
            switch (by_exact.apply().action_run) {
                drop: { return; }
            }
            std.egress_spec = 2;
        } else if (hdr.query.which == 1) {
            if (by_prefix.apply().miss) { std.egress_spec = 3; }
        }
        else if (hdr.query.which == 2) { by_priority.apply(); }
        else if (hdr.query.which == 3) { constant.apply(); }
        else if (hdr.query.which == 4) { by_member.apply(); }
        else { by_group.apply(); }
    }
}

control Out(PIPELINE_ARGUMENTS) { apply {} }

EMPTY_CHECKSUM
EMIT_ALL
V1Switch(Parse(), NoChecksum(), In(), Out(), NoChecksum(), Emit()) main;
