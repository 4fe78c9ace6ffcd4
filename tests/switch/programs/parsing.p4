// Stacks, lookahead, verify, advance, and headers that come and go.

#include "common.p4"

header report_t { bit<8> error_kind; bit<16> length; }
header command_t { bit<4> verb; bit<4> index; bit<3> kind; bit<5> skip; }
header label_t { bit<7> value; bit<1> bottom; }
header pair_t { bit<8> first; bit<8> second; }

struct headers_t {
    ethernet_t ethernet;
    report_t report;
    command_t command;
    label_t[3] labels;
    pair_t pair;
    pair_t copy;
}

error { Forbidden }

parser Parse(PARSER_ARGUMENTS) {
    state start {
        frame.extract(hdr.ethernet);
        frame.extract(hdr.command);
        verify(hdr.command.kind != 7, error.Forbidden);
        transition select(hdr.command.kind, hdr.command.skip) {
            (0, _): accept;
            (1, 0 &&& 0x18): skip;
            (2, _): peek;
            default: label;
        }
    }
    state skip {
        frame.advance((bit<32>) hdr.command.skip << 3);
        transition pair;
    }
    state peek {
        bit<12> ahead = frame.lookahead<bit<12>>();
        transition select(ahead[0:0]) {
            1: pair;
            0: label;
        }
    }
    state label {
        frame.extract(hdr.labels.next);
        transition select(hdr.labels.last.bottom) {
            0: label;
            1: pair;
        }
    }
    state pair {
        frame.extract(hdr.pair);
        transition accept;
    }
}

control In(PIPELINE_ARGUMENTS) {
    apply {
        COUNT_ARRIVAL;
        std.egress_spec = 1;
        hdr.report.setValid();
        if (std.parser_error == error.NoError) { hdr.report.error_kind = 0; }
        else if (std.parser_error == error.PacketTooShort) { hdr.report.error_kind = 1; }
        else if (std.parser_error == error.StackOutOfBounds) { hdr.report.error_kind = 2; }
        else { hdr.report.error_kind = 3; }

        if (!hdr.command.isValid()) { return; }
        bit<2> index = hdr.command.index[1:0];
        if (hdr.command.verb == 1) {
            hdr.labels.pop_front(1);
        } else if (hdr.command.verb == 2) {
            hdr.labels.push_front(1);
            hdr.labels[0].setValid();
            hdr.labels[0].value = 0x55;
            hdr.labels[0].bottom = 0;
        } else if (hdr.command.verb == 3) {
            hdr.copy = hdr.pair;
        } else if (hdr.command.verb == 4) {
            hdr.pair.setInvalid();
        } else if (hdr.command.verb == 5 && index < 3 && hdr.labels[2].isValid()) {
            hdr.labels[index].value = hdr.labels[index].value + 1;
        }
    }
}

control Out(PIPELINE_ARGUMENTS) {
    apply { hdr.report.length = (bit<16>) std.packet_length; }
}

EMPTY_CHECKSUM
EMIT_ALL
V1Switch(Parse(), NoChecksum(), In(), Out(), NoChecksum(), Emit()) main;
