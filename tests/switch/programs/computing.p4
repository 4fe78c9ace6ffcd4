// Arithmetic, hashes, checksums, registers and truncation. `op` picks one; `result` shows it.

#include "common.p4"

header sum_t { bit<8> op; bit<8> a; bit<8> b; int<8> signed_a; bit<32> result; bit<16> checksum; }
struct headers_t { ethernet_t ethernet; sum_t sum; }

parser Parse(PARSER_ARGUMENTS) {
    state start {
        frame.extract(hdr.ethernet);
        frame.extract(hdr.sum);
        transition accept;
    }
}

#define A hdr.sum.a
#define B hdr.sum.b
#define RESULT hdr.sum.result
#define HASH(algorithm) hash(RESULT, HashAlgorithm.algorithm, 32w0, { A, B, 8w7 }, 64w1 << 32)

control Verify(inout headers_t hdr, inout metadata_t meta) {
    apply { verify_checksum(hdr.sum.op == 15, { A, B }, hdr.sum.checksum, HashAlgorithm.csum16); }
}

control In(PIPELINE_ARGUMENTS) {
    register<bit<8>>(4) totals;

    action accumulate() {
        bit<8> total;
        totals.read(total, (bit<32>) A[1:0]);
        if (B != 0) { total = total + B; } else { total = 0; }
        totals.write((bit<32>) A[1:0], total);
        RESULT = (bit<32>) total;
    }

    apply {
        COUNT_ARRIVAL;
        std.egress_spec = 1;
        if (!hdr.sum.isValid()) { return; }
        bit<8> op = hdr.sum.op;
        if (op == 0) { RESULT = (A + B) ++ (A - B) ++ (A * B) ++ -A; }
        else if (op == 1) { RESULT = (A & B) ++ (A | B) ++ (A ^ B) ++ ~A; }
        else if (op == 2) { RESULT = (A << B) ++ (A >> B) ++ (A |+| B) ++ (A |-| B); }
        else if (op == 3) { RESULT = (bit<32>) ((int<32>) hdr.sum.signed_a >> 1); }
        else if (op == 4) { hdr.sum.signed_a = hdr.sum.signed_a |+| (int<8>) B; }
        else if (op == 5) { RESULT = hdr.sum.signed_a < (int<8>) B || A >= B ? 32w1 : 32w2; }
        else if (op == 6) { RESULT[19:12] = A; }
        else if (op == 7) { HASH(crc16); }
        else if (op == 8) { HASH(crc32); }
        else if (op == 9) { HASH(csum16); }
        else if (op == 10) { HASH(xor16); }
        else if (op == 11) { HASH(identity); }
        else if (op == 12) { hash(RESULT, HashAlgorithm.crc32, 32w100, { A[2:0], B }, 32w10); }
        else if (op == 13) { accumulate(); }
        else if (op == 14) { truncate(14 + (bit<32>) A); }
        else { RESULT = (bit<32>) std.checksum_error; }
    }
}

control Out(PIPELINE_ARGUMENTS) { apply {} }

control Update(inout headers_t hdr, inout metadata_t meta) {
    apply {
        update_checksum(hdr.sum.op < 8, { RESULT }, hdr.sum.checksum, HashAlgorithm.csum16);
        update_checksum_with_payload(
            hdr.sum.op == 8, { A, B }, hdr.sum.checksum, HashAlgorithm.csum16
        );
    }
}

EMIT_ALL
V1Switch(Parse(), Verify(), In(), Out(), Update(), Emit()) main;
