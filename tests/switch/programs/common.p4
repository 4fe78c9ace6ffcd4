// Shared by the test programs. None changes the source address, which numbers a test's frames.

#include <core.p4>
#include <v1model.p4>

header ethernet_t {
    bit<48> destination;
    bit<48> source;
    bit<16> ethertype;
}

struct metadata_t {}

// Tells a test how many frames BMv2 has taken in.
counter(8, CounterType.packets) rx;

#define COUNT_ARRIVAL rx.count((bit<32>) std.ingress_port)
#define PIPELINE_ARGUMENTS inout headers_t hdr, inout metadata_t meta, inout standard_metadata_t std
#define EMPTY_CHECKSUM control NoChecksum(inout headers_t hdr, inout metadata_t meta) { apply {} }
#define EMIT_ALL control Emit(packet_out frame, in headers_t hdr) { apply { frame.emit(hdr); } }
#define PARSER_ARGUMENTS \
    packet_in frame, out headers_t hdr, inout metadata_t meta, inout standard_metadata_t std
